"""The runtime library and the agent: through the C API, their size, and on aarch64."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from bench.deployment import shipped_bytes
from tests.cli.support import BIN, LIB, ROOT, TOKEN, agent, as_json, require_opencl, tilewright
from tests.relay_lite import quantized_cases


def run_through_c(net, package, *how, program=(BIN / "run_package",)):
    raw = package.with_suffix(".raw")
    net.x.tofile(raw)
    done = subprocess.run([*program, package, raw, raw, *how], capture_output=True, text=True)
    if done.returncode == 0:
        net.assert_right(np.fromfile(raw, np.float32).reshape(net.y.shape))
    return done


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_the_c_api_runs_a_package(net, tmp_path, target):
    if target == "opencl":
        require_opencl()
    package = tmp_path / "net.twp"
    tilewright("compile", *net.arguments, "--target", target, "-o", package)
    for source in ["file", "memory"]:
        assert run_through_c(net, package, source).returncode == 0
    package.write_bytes(package.read_bytes()[:100])
    refusal = run_through_c(net, package)
    assert refusal.returncode == 2
    assert "truncated" in refusal.stderr


@pytest.mark.parametrize(
    ("path", "megabytes"), [(LIB / "libtilewright-runtime.so", 2), (BIN / "tilewright-agent", 4)]
)
def test_what_ships_is_small_and_has_no_compiler(path, megabytes):
    listing = subprocess.run(["ldd", path], capture_output=True, text=True, check=True).stdout
    assert not re.search("Halide|LLVM|protobuf|sqlite|OpenCL|zip", listing)
    assert shipped_bytes(path) < megabytes * 1e6


@pytest.mark.parametrize("triple", ["aarch64-linux-gnu", "aarch64-linux-android"])
def test_a_package_for_another_processor_says_so(net, tmp_path, triple):
    if os.uname().machine != "x86_64":
        pytest.skip("this machine is not x86-64")
    tilewright("compile", *net.arguments, "--target", f"cpu -mtriple={triple}", "-o", tmp_path / "arm.twp")
    assert "is for arm-64" in tilewright("bench", tmp_path / "arm.twp", status=3).stderr


@pytest.fixture(scope="module")
def aarch64():
    """The cross-built tree, the folders of its libraries, and the command that runs its programs."""
    if not os.environ.get("TILEWRIGHT_FULL"):
        pytest.skip("the cross build takes minutes: scripts/test --full")
    if not shutil.which("aarch64-linux-gnu-g++") or not shutil.which("qemu-aarch64"):
        pytest.skip("needs Debian's g++-aarch64-linux-gnu and qemu-user")
    subprocess.run([ROOT / "scripts" / "cross-build"], check=True)
    dist, sysroot = ROOT / "build/aarch64/dist", ROOT / "build/aarch64/sysroot"
    folders = ["/usr/aarch64-linux-gnu/lib", dist / "lib"]
    folders += [sysroot / "usr/lib/aarch64-linux-gnu", sysroot / "lib/aarch64-linux-gnu"]
    search = ":".join(map(str, folders))
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_LIBRARY_PATH={search}"]
    return dist, search, qemu


def emulated_agent(aarch64, folder, core="max"):
    dist, _, qemu = aarch64
    # An emulated program cannot start another by itself.
    emulated = folder / "agent"
    emulated.write_text(f'#!/bin/sh\nexec {" ".join(qemu)} -cpu {core} {dist}/bin/tilewright-agent "$@"\n')
    emulated.chmod(0o755)
    return agent(command=[emulated], env={"TILEWRIGHT_WORKER": str(emulated)})


@pytest.mark.parametrize(("core", "instruction"), [("cortex-a53", "smull"), ("cortex-a76", "sdot")])
def test_quantised_kernels_with_and_without_dot_products(aarch64, core, instruction, tmp_path):
    with emulated_agent(aarch64, tmp_path, core) as url:
        for make in (
            quantized_cases.narrow_weights,
            quantized_cases.coarse_products,
            quantized_cases.byte_products,
        ):
            flags = [*make().saved(tmp_path), "--target", "cpu", "--remote", url]
            for precision in ("fp32", "fp16"):
                tilewright("check", *flags, "--precision", precision, env=TOKEN, cwd=tmp_path)
        assert f"by {instruction}" in as_json("inspect", *flags, env=TOKEN)["kernels"][0]["reason"]


def test_aarch64_under_qemu(aarch64, net, tmp_path):
    dist, search, qemu = aarch64
    package, program = tmp_path / "arm.twp", tmp_path / "run_package"
    tilewright("compile", *net.arguments, "--target", "cpu -mtriple=aarch64-linux-gnu", "-o", package)
    linking = [
        f"-I{dist}/include/tilewright",
        f"-L{dist}/lib",
        "-ltilewright-runtime",
        f"-Wl,-rpath-link={search}",
    ]
    source = ROOT / "tests/runtime/run_package.c"
    subprocess.run(["aarch64-linux-gnu-gcc", source, "-o", program, *linking], check=True)
    assert run_through_c(net, package, program=[*qemu, program]).returncode == 0

    with emulated_agent(aarch64, tmp_path) as url:
        net.assert_runs("--remote", url, model=package, env=TOKEN)
        tilewright("check", *net.arguments, "--target", "cpu", "--remote", url, env=TOKEN, cwd=tmp_path)
        half = ["--target", "cpu", "--precision", "fp16", "--remote", url]
        (output,) = as_json("check", *net.arguments, *half, env=TOKEN, cwd=tmp_path)["targets"][0]["outputs"]
        assert 1e-5 < output["error"] < output["tolerance"]
