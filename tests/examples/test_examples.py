import os
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from examples.classify import MODEL
from tests.cli.support import ROOT, Network


def run_example(name, *words):
    environment = os.environ | {"PYTHONPATH": ":".join(sys.path)}
    return subprocess.check_output(
        [sys.executable, "-m", f"examples.{name}", *words], env=environment, text=True
    )


def test_a_pretrained_resnet_recognises_espresso():
    try:
        hf_hub_download(MODEL, "model.safetensors")
    except OSError as error:
        pytest.skip(f"cannot download {MODEL}: {error}")
    assert run_example("classify", "--target", "cpu").splitlines()[0].endswith("espresso")


def test_tuning_over_rpc():
    tuned, *kernels, checked = run_example("tune_over_rpc", "--target", "cpu", "--trials", "6").splitlines()
    assert tuned.startswith("6 trials on http://127.0.0.1:")
    assert any("Conv" in line and "tuned" in line for line in kernels)
    assert checked.startswith("agrees with the reference")


def install_and_move(folder):
    cmake = Path(sys.executable).with_name("cmake")
    subprocess.check_call([cmake, "--install", ROOT / "build", "--prefix", folder / "first"])
    return (folder / "first").rename(folder / "prefix")


def test_a_separate_project_builds_against_the_installed_libraries(tmp_path):
    cmake, prefix, build = (
        Path(sys.executable).with_name("cmake"),
        install_and_move(tmp_path),
        tmp_path / "build",
    )
    subprocess.check_call(
        [cmake, "-S", ROOT / "examples/embed", "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}"]
    )
    subprocess.check_call([cmake, "--build", build])
    assert subprocess.check_output([build / "app"], text=True).split() == ["321", "0"]
    assert "Halide" not in subprocess.check_output(["ldd", build / "app"], text=True)
    for binary in prefix / "bin/tilewright", prefix / "lib/libtilewright-compiler.so", build / "make_package":
        assert str(ROOT) not in subprocess.check_output(["ldd", binary], text=True)
    net = Network(tmp_path)
    subprocess.check_call([prefix / "bin/tilewright", "check", *net.arguments, "--target", "cpu"], env={})


def test_the_runtime_component_has_every_header_that_it_needs(tmp_path):
    cmake = Path(sys.executable).with_name("cmake")
    subprocess.check_call(
        [cmake, "--install", ROOT / "build", "--component", "runtime", "--prefix", tmp_path]
    )
    headers = tmp_path / "include/tilewright"
    source = "".join(f'#include "{path}"\n' for path in headers.rglob("*.h*"))
    subprocess.run(
        ["g++", "-std=c++20", "-fsyntax-only", "-I", headers, "-xc++", "-"],
        input=source,
        text=True,
        check=True,
    )
    assert (tmp_path / "lib/tilewright.jar").exists()
