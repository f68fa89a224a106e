"""A driver that misbehaves gives a fallback, a failed check, or an error that names the call."""

import numpy as np
import pytest

from tests.cli.support import as_json, faults, save_model, tilewright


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


def test_check_notices_skipped_launches(net, tmp_path):
    env = faults(skip_launches=1)
    assert (
        "nan"
        in tilewright("check", *net.arguments, "--target", "opencl", env=env, cwd=tmp_path, status=1).stdout
    )


@pytest.mark.parametrize(
    ("call", "names_a_layer"),
    [
        ("clCreateContext", False),
        ("clCreateCommandQueue", False),
        ("clCreateBuffer", False),
        ("clEnqueueWriteBuffer", False),
        ("clEnqueueReadBuffer", False),
        ("clFinish", False),
        ("clBuildProgram", True),
        ("clCreateKernel", True),
        ("clSetKernelArg", True),
        ("clEnqueueNDRangeKernel", True),
    ],
)
def test_a_failing_call_is_named(net, call, names_a_layer):
    message = tilewright("run", *net.arguments, "--target", "opencl", env=faults(call=call), status=3).stderr
    assert f"{call} failed with CL_OUT_OF_RESOURCES" in message
    assert not names_a_layer or any(f'"{layer}"' in message for layer in ["dense1", "dense2", "scores"])


def test_a_built_kernels_lower_limit_leads_to_smaller_groups(net):
    assert (
        "CL_KERNEL_WORK_GROUP_SIZE" in net.assert_runs("--target", "opencl", env=faults(group_limit=8)).stderr
    )


def test_launches_in_flight_are_capped(tmp_path):
    nodes = [("Neg", f"n{index}", [f"n{index - 1}" if index else "x"]) for index in range(101)]
    model = save_model(tmp_path / "long.onnx", nodes, [4])
    np.savez(tmp_path / "in.npz", x=np.float32([1, 2, 3, 4]))
    arguments = ["run", model, "--input", "in.npz", "-o", "out.npz", "-O0", "--target", "opencl"]
    # A simulated phone gets a phone's cap, whatever device stands in.
    arguments += ["--simulate", "mali-g610"]
    tilewright(*arguments, env=faults(queue_limit=32), cwd=tmp_path)
    assert np.load(tmp_path / "out.npz")["y"].tolist() == [-1, -2, -3, -4]
    tilewright(*arguments, env=faults(queue_limit=8), cwd=tmp_path, status=3)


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
