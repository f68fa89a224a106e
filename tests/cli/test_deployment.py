"""The runtime library and the agent: through the C API, their size, and on aarch64."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from bench.deployment import shipped_bytes
from tests.cli.support import BIN, LIB, ROOT, TOKEN, agent, require_opencl, tilewright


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


def test_aarch64_under_qemu(net, tmp_path):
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

    # An emulated program cannot start another by itself.
    emulated = tmp_path / "agent"
    emulated.write_text(f'#!/bin/sh\nexec {" ".join(qemu)} {dist}/bin/tilewright-agent "$@"\n')
    emulated.chmod(0o755)
    with agent(command=[emulated], env={"TILEWRIGHT_WORKER": str(emulated)}) as url:
        net.assert_runs("--remote", url, model=package, env=TOKEN)
        tilewright("check", *net.arguments, "--target", "cpu", "--remote", url, env=TOKEN, cwd=tmp_path)
