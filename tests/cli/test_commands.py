"""What each command gives for good input, and says about bad input."""

import numpy as np
import pytest

from tests.cli.support import as_json, require_opencl, save_model, tilewright


@pytest.mark.parametrize("target", ["reference", "cpu", "opencl"])
def test_run_and_a_saved_package_agree_with_numpy(net, tmp_path, target):
    if target == "opencl":
        require_opencl()
    net.assert_runs("--target", target)
    package = tmp_path / "net.twp"
    tilewright("compile", net.model, "--shape", "x=24x40", "--target", target, "-o", package)
    net.assert_runs(model=package)
    assert as_json("bench", package, "--runs", 3)["median_ms"] > 0


def test_inputs_as_users_save_them(net, tmp_path):
    np.save(tmp_path / "x.npy", np.asfortranarray(net.x))
    np.savez_compressed(tmp_path / "compressed.npz", x=net.x.astype(">f4"))
    np.savez(tmp_path / "unnamed.npz", net.x)
    for given in ["x.npy", "x=x.npy", "compressed.npz", "unnamed.npz"]:
        flags = ["--shape", "x=24,40", "--target", "reference", "-o", net.outputs]
        tilewright("run", "--input", given, net.model, *flags, cwd=tmp_path)
        net.assert_right(np.load(net.outputs)["y"])
        net.outputs.unlink()


def test_inspect_shows_fusion_by_opt_level(net):
    def kernels(level):
        return as_json("inspect", *net.arguments, "--target", "cpu", level)["kernels"]

    assert ["Tanh"] in [kernel["ops"] for kernel in kernels("-O0")]
    fused = next(kernel for kernel in kernels("-O3") if "Tanh" in kernel["ops"])
    assert [layer["name"] for layer in fused["layers"]] == ["dense1", "squash"]
    assert (fused["target"], fused["tuned"]) == ("cpu", False)
    assert fused["schedule"] and fused["reason"] and fused["config"]
    assert fused["flops"] >= 2 * 24 * 40 * 64


def test_bench_profiles_each_kernel(net):
    result = as_json("bench", *net.arguments, "--target", "cpu", "--profile", "--runs", 7, "--threads", 2)
    assert (result["runs"], result["threads"]) == (7, 2)
    assert len(result["kernels"]) >= 2
    assert all(kernel["median_ms"] > 0 for kernel in result["kernels"])


def test_check_compares_with_expected_values(net, tmp_path):
    expected = tmp_path / "expected.npz"
    arguments = ["check", *net.arguments, "--expect", expected, "--target", "cpu", "--target", "reference"]
    np.savez(expected, y=net.y)
    assert [report["target"] for report in as_json(*arguments)["targets"]] == ["cpu", "reference"]
    np.savez(expected, y=net.y * 1.001)
    assert as_json(*arguments, status=1)["passed"] is False
    np.savez(expected, z=net.y)
    assert 'outputs are "y"' in tilewright(*arguments, status=2).stderr


def test_auto_uses_the_cpu_without_a_driver(net, tmp_path):
    for no_driver in [{"OCL_ICD_VENDORS": str(tmp_path)}, {"TILEWRIGHT_OPENCL_LIBRARY": "/no/such.so"}]:
        assert "auto uses the CPU" in net.assert_runs(env=no_driver).stderr
        assert [device["target"] for device in as_json("devices", env=no_driver)["devices"]] == ["cpu"]
        refusal = tilewright("run", *net.arguments, "--target", "opencl", env=no_driver, status=3)
        assert "no OpenCL device" in refusal.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--target", "cuda"], ["cuda", "intel_gen9"]),
        (["--shape", "x=3xbig"], ["NAME=1x3x224x224"]),
        (["--shape", "z=3x40"], ['"z"', '"x"']),
        (["-O4"], ["0 to 3"]),
        (["--threads", "-2"], ["1 to"]),
        (["--precision", "fp8"], ["fp16"]),
        (["--simulate", "mali-g1"], ["mali-g52"]),
        (["--remote", "somewhere"], ["http://"]),
        (["--frobnicate"], ["--help"]),
    ],
)
def test_a_bad_flag_says_what_was_expected(net, flags, words):
    done = tilewright("run", *net.arguments, *flags, status=2)
    assert all(word in done.stderr for word in words), done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize("compiled", [False, True])
def test_a_bad_input_says_what_was_expected(net, tmp_path, compiled):
    model = net.model
    if compiled:
        model = tmp_path / "net.twp"
        tilewright("compile", *net.arguments, "--target", "reference", "-o", model)
    for arrays, words in [
        ({"image": net.x}, ['"image"', '"x"']),
        ({"x": net.x[:, :39]}, ["24x39", "x40"]),
        ({"x": np.float64(net.x)}, ["float64", "float32"]),
    ]:
        np.savez(net.inputs, **arrays)
        message = tilewright("run", model, "--input", net.inputs, "-o", net.outputs, status=2).stderr
        assert all(word in message for word in words), message
    assert not net.outputs.exists()


def test_a_bad_model_says_what_was_expected(net, tmp_path):
    def refusal(path):
        return tilewright("inspect", path, status=2).stderr

    assert "No such file" in refusal(tmp_path / "missing.onnx")
    assert all(word in refusal(net.model) for word in ["batch", "--shape"])
    (tmp_path / "cut.onnx").write_bytes(net.model.read_bytes()[:5000])
    assert "truncated" in refusal(tmp_path / "cut.onnx")
    assert "ONNX" in refusal(net.inputs)
    strange = save_model(tmp_path / "m.onnx", [("Frob", "one", ["x"]), ("Nicate", "two", ["one"])], [1])
    assert all(word in refusal(strange) for word in ["Frob", "one", "Nicate", "two"])


def test_an_output_never_replaces_what_is_read(net, tmp_path):
    for command, path in [("run", net.inputs), ("compile", net.model)]:
        before = path.read_bytes()
        assert "would replace" in tilewright(command, *net.arguments, "-o", path, status=2).stderr
        assert path.read_bytes() == before
    assert "cannot write" in tilewright("run", *net.arguments, "-o", tmp_path / "no" / "y", status=2).stderr


def test_a_damaged_package_is_refused(net, tmp_path):
    package = tmp_path / "net.twp"
    tilewright("compile", *net.arguments, "--target", "cpu", "-o", package)
    net.assert_runs("--target", "llvm", model=package)
    assert "already compiled" in tilewright("bench", package, "--target", "reference", status=2).stderr
    whole = package.read_bytes()
    for damaged, word in [(whole[:-1], "truncated"), (whole[:999] + b"\xff" + whole[1000:], "checksum")]:
        package.write_bytes(damaged)
        assert word in tilewright("run", package, "--input", net.inputs, status=2).stderr
