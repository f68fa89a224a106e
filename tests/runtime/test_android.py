"""What Android requires, as far as ELF files and stand-ins for its libraries can show it."""

import os
import re
import subprocess

import numpy as np
import pytest

from tests.cli.support import BIN, LIB, Network, require_opencl, save_model, tilewright
from tests.relay_lite import quantized_cases
from tests.relay_lite.varying_support import model_of

# What kernels may import, all of which Android's libraries have.
LIBC = {"memcpy", "memmove", "memset"}
LIBM = re.compile(
    "(a?(sin|cos|tan)h?|exp|expm1|log|log1p|pow|erf|fmod|fma|round|rint|nearbyint|floor|ceil|trunc)f?"
)
CALLS_LIBM = """(float[3, 37] x) => (y) {
    half = Cast <to = 10> (x)
    wide = Cast <to = 11> (half)
    narrowed = Cast <to = 10> (wide)
    back = Cast <to = 1> (narrowed)
    logs = LogSoftmax(back)
    powers = Pow(x, logs)
    y = Atan(powers)
}"""


def output_of(*command):
    return subprocess.check_output(command, text=True)


def kernels_of(model, target, folder, *flags):
    """The package's shared object, as a file."""
    tilewright("compile", model, *flags, "--target", target, "-o", folder / "model.twp")
    package = (folder / "model.twp").read_bytes()
    (folder / "kernels.so").write_bytes(package[package.index(b"\x7fELF\x02\x01") :])
    return folder / "kernels.so"


def assert_suits_large_pages(library):
    segments = [line.split() for line in output_of("readelf", "-lW", library).splitlines() if "LOAD" in line]
    assert segments
    for _, offset, address, *flags, alignment in segments:
        assert int(alignment, 16) >= 16384 and (int(address, 16) - int(offset, 16)) % 16384 == 0
        assert "RWE" not in flags


def arm_models(folder):
    (folder / "libm.onnx").write_bytes(model_of(CALLS_LIBM))
    yield [folder / "libm.onnx"]
    weights = {"w": np.random.default_rng(0).normal(size=(48, 24, 3, 3))}
    yield [save_model(folder / "conv.onnx", [("Conv", "conv", ["x", "w"])], [1, 24, 19, 23], weights)]
    yield quantized_cases.byte_products().saved(folder)


@pytest.mark.parametrize("core", ["cortex-a53", "cortex-a76"])
def test_kernels_keep_to_androids_rules(core, tmp_path):
    registers, imports = set(), set()
    for model, *flags in arm_models(tmp_path):
        library = kernels_of(model, f"cpu -mtriple=aarch64-linux-android -mcpu={core}", tmp_path, *flags)
        listing = output_of("aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", library)
        registers |= set(re.findall(r"\b[xw](\d+)\b", listing))
        imports |= set(re.findall(r"UND (\w+)", output_of("readelf", "--dyn-syms", "-W", library)))
        dynamic = output_of("readelf", "-dW", library)
        assert re.findall(r"NEEDED.*\[(.*)\]", dynamic) == ["libm.so", "libc.so"]
        assert "SONAME" in dynamic and "TEXTREL" not in dynamic
        assert not re.search(r"(ff8|ffc):\s+adrp", listing)
        assert_suits_large_pages(library)
    # The kernels are short of registers, as they take those on both sides of it.
    assert {"17", "19"} <= registers and "18" not in registers
    assert imports - LIBC and all(name in LIBC or LIBM.fullmatch(name) for name in imports)


@pytest.mark.parametrize("name", ["libtilewright-runtime.so", "libtilewright-jni.so"])
def test_the_libraries_suit_large_pages(name):
    assert_suits_large_pages(LIB / name)


def test_a_program_without_libm_opens_the_runtime_privately(tmp_path):
    model = save_model(tmp_path / "model.onnx", [("LogSoftmax", "logs", ["x"])], [1, 4])
    assert " UND logf" in output_of("readelf", "--dyn-syms", kernels_of(model, "cpu", tmp_path))
    found = output_of(BIN / "open_runtime", LIB / "libtilewright-runtime.so", tmp_path / "model.twp")
    x = np.arange(4)
    np.testing.assert_allclose(np.float32(found.split()), x - np.log(np.exp(x).sum()), atol=1e-5)


def test_the_oldest_x86_finds_the_compilers_helpers(tmp_path):
    if os.uname().machine != "x86_64":
        pytest.skip("this machine is not x86-64")
    (tmp_path / "libm.onnx").write_bytes(model_of(CALLS_LIBM.replace("Pow(", "Add(")))
    tilewright("check", tmp_path / "libm.onnx", "--target", "cpu -mcpu=x86-64", cwd=tmp_path)


def test_kernels_are_loaded_by_their_descriptor(tmp_path):
    done = Network(tmp_path).assert_runs(
        "--target", "cpu", env={"LD_PRELOAD": str(LIB / "libandroid_loader.so")}
    )
    assert "android_dlopen_ext libtilewright-kernels" in done.stderr


def test_a_driver_that_hands_out_its_functions(tmp_path):
    require_opencl()
    pixel = {"TILEWRIGHT_OPENCL_LIBRARY": str(LIB / "libpixel_opencl.so")}
    Network(tmp_path).assert_runs("--target", "opencl", env=pixel)


def test_a_package_for_a_phone_does_not_take_this_machines_cores(tmp_path):
    if os.uname().machine != "x86_64":
        pytest.skip("this machine is not x86-64")
    net, packages = Network(tmp_path), []
    for flags in [], ["--threads", 4]:
        target = ["--target", "cpu -mtriple=aarch64-linux-android"]
        tilewright("compile", *net.arguments, *target, *flags, "-o", tmp_path / "net.twp")
        packages.append((tmp_path / "net.twp").read_bytes())
    assert packages[0] == packages[1]
