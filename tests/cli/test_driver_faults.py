"""A driver that misbehaves gives a fallback, a failed check, or an error that names the call."""

import numpy as np
import pytest

from tests.cli.support import as_json, faults, save_model, tilewright
from tests.relay_lite.varying_support import model_of


def test_check_names_a_wrong_kernel_and_saves_its_reproducer(net, tmp_path):
    miscompiles_tanh = faults(find="tanh(", put="atan(")
    arguments = ["check", *net.arguments, "--target", "opencl"]
    assert '"squash"' in tilewright(*arguments, env=miscompiles_tanh, cwd=tmp_path, status=1).stdout
    wrong = as_json(*arguments, env=miscompiles_tanh, cwd=tmp_path, status=1)["targets"][0]["wrong_kernel"]
    assert [layer["name"] for layer in wrong["layers"]] == ["dense1", "squash"]
    assert wrong["schedule"] and wrong["config"]

    net.model.unlink()
    reproducer = tmp_path / wrong["reproducer"]
    again = as_json("check", reproducer, env=miscompiles_tanh, status=1)["targets"][0]["wrong_kernel"]
    assert (again["problem"], again["config"]) == (wrong["problem"], wrong["config"])
    assert as_json("check", reproducer)["passed"]


def test_a_reproducer_holds_all_the_maps_that_share_a_launch(tmp_path):
    (tmp_path / "maps.onnx").write_bytes(
        model_of("(float[5] x, float[3, 2] z) => (a, b) { a = Relu(x) b = Tanh(z) }")
    )
    broken, arguments = faults(find="tanh(", put="atan("), ["check", "maps.onnx", "--target", "opencl"]
    wrong = as_json(*arguments, env=broken, cwd=tmp_path, status=1)["targets"][0]["wrong_kernel"]
    assert [layer["type"] for layer in wrong["layers"]] == ["Relu", "Tanh"]
    assert not as_json("check", tmp_path / wrong["reproducer"], env=broken, status=1)["passed"]
    assert as_json("check", tmp_path / wrong["reproducer"])["passed"]


def test_check_names_a_launch_that_was_skipped(net, tmp_path):
    done = tilewright(
        "check", *net.arguments, "--target", "opencl", env=faults(skip="tanh("), cwd=tmp_path, status=1
    )
    assert '"squash"' in done.stdout
    assert "nan" in done.stdout


def test_tuning_never_chooses_a_launch_that_was_skipped(net, tmp_path):
    flags = ["--target", "opencl", "--trials", 2, "--trial-timeout", 120, "--db", tmp_path / "r.db"]
    result = as_json("tune", *net.arguments, *flags, env=faults(skip="kernel"), status=1)
    assert (result["verdict"], result["rejected"]) == ("wrong", 2)


def test_check_outlives_a_kernel_that_crashes_and_names_it(net):
    message = tilewright(
        "check", *net.arguments, "--target", "opencl", env=faults(crash="tanh("), status=3
    ).stderr
    assert '"squash"' in message
    assert "the worker crashed" in message


# tests/runtime/driver_faults_test.cpp fails the other calls.
@pytest.mark.parametrize(
    "call", ["clGetPlatformIDs", "clGetPlatformInfo", "clGetDeviceIDs", "clGetDeviceInfo"]
)
def test_a_driver_that_cannot_list_its_devices_is_named(net, call):
    message = tilewright("run", *net.arguments, "--target", "opencl", env=faults(call=call), status=3).stderr
    assert f"{call} failed with CL_OUT_OF_RESOURCES" in message
    assert call in net.assert_runs("--target", "auto", env=faults(call=call)).stderr


def test_a_failed_build_gives_way_to_another_schedule(tmp_path):
    model = save_model(tmp_path / "one.onnx", [("MatMul", "square", ["x", "x"])], [16, 16])
    result = as_json("check", model, "--target", "mali", env=faults(call="clBuildProgram", count=1))
    assert result["passed"]
    tilewright(
        "compile",
        model,
        "--target",
        "mali",
        "-o",
        tmp_path / "one.twp",
        env=faults(call="clBuildProgram", count=1),
    )
    (kernel,) = as_json("inspect", tmp_path / "one.twp")["kernels"]
    assert kernel["target"] in ("mali", "opencl")
    assert "the driver refused its kernel" in kernel["reason"]


@pytest.mark.parametrize(("targets", "last_resort"), [("opencl", "reference"), ("mali,cpu", "cpu")])
def test_a_layer_that_no_schedule_builds_goes_to_the_next_target(net, tmp_path, targets, last_resort):
    env, package = faults(find="tanh(", put="missing("), tmp_path / "net.twp"
    notes = tilewright("compile", *net.arguments, "--target", targets, "-o", package, env=env).stderr
    assert "CL_BUILD_PROGRAM_FAILURE" in notes
    kernels = as_json("inspect", package)["kernels"]
    (moved,) = [kernel for kernel in kernels if kernel["target"] == last_resort]
    assert "Tanh" in moved["ops"]
    assert "not direct, as the driver refused" in moved["reason"]
    net.assert_runs(model=package, env=env)


def test_a_driver_that_builds_nothing_is_an_error(net):
    env = faults(call="clBuildProgram")
    error = tilewright("run", *net.arguments, "--target", "opencl", env=env, status=3).stderr.split(
        "error: "
    )[-1]
    assert "clBuildProgram failed with CL_OUT_OF_RESOURCES" in error
    assert '"dense1"' in error


def test_a_built_kernels_lower_limit_leads_to_smaller_groups(net):
    assert (
        "CL_KERNEL_WORK_GROUP_SIZE" in net.assert_runs("--target", "opencl", env=faults(group_limit=8)).stderr
    )


@pytest.mark.parametrize(("spills", "gives_way"), [("sum0[3]", True), ("nothing", False), ("sum0", False)])
def test_a_kernel_with_private_memory_gives_way_to_one_without(tmp_path, spills, gives_way):
    weights, x = np.random.default_rng(0).normal(size=(2, 256, 256)).astype(np.float32)
    model = save_model(tmp_path / "m.onnx", [("MatMul", "dense", ["x", "w"])], [256, 256], {"w": weights})
    np.savez(tmp_path / "in.npz", x=x)
    tilewright("compile", model, "--target", "mali", "-o", "m.twp", env=faults(spill=spills), cwd=tmp_path)
    (kernel,) = as_json("inspect", tmp_path / "m.twp", "--source")["kernels"]
    assert ("private memory" in kernel["reason"]) == gives_way
    assert ("sum0[3]" in kernel["source"]) != gives_way
    tilewright("run", "m.twp", "--input", "in.npz", "-o", "out.npz", cwd=tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["y"], x @ weights, atol=1e-3)


def test_launches_in_flight_are_capped(tmp_path):
    nodes = [("Neg", f"n{index}", [f"n{index - 1}" if index else "x"]) for index in range(101)]
    model = save_model(tmp_path / "long.onnx", nodes, [4])
    np.savez(tmp_path / "in.npz", x=np.float32([1, 2, 3, 4]))
    arguments = ["run", model, "--input", "in.npz", "-o", "out.npz", "-O0", "--target", "opencl"]
    # A simulated phone gets a phone's cap, whatever device stands in.
    arguments += ["--simulate", "mali-g610"]
    # Such a driver might hang, so the cap must hold without a refusal to learn from: only 101 calls succeed.
    tilewright(*arguments, env=faults(queue_limit=32, call="clEnqueueNDRangeKernel", first=101), cwd=tmp_path)
    assert np.load(tmp_path / "out.npz")["y"].tolist() == [-1, -2, -3, -4]


def test_long_launches_are_sliced(net, tmp_path):
    def launch_sizes(*flags):
        log = tmp_path / f"launches{len(flags)}"
        net.assert_runs("--target", "opencl", *flags, env=faults(log=log))
        return [int(line) for line in log.read_text().split()]

    assert max(launch_sizes("--max-kernel-ms", "0.000001")) < max(launch_sizes())


def test_a_timer_that_reads_zero_gives_way_to_the_clock(net):
    result = as_json(
        "bench", *net.arguments, "--target", "opencl", "--profile", "--runs", 3, env=faults(zero_timer=1)
    )
    assert all(kernel["median_ms"] > 0 for kernel in result["kernels"])
