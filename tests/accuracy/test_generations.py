"""`check` follows a state over many runs."""

import numpy as np
import pytest

from tests.cli.support import as_json, faults, tilewright
from tests.relay_lite.varying_support import model_of

# Only while the cache has 20 entries does the sine count.
LATE = """(float[1] x, float[p] past) => (y, present) <int64[1] twenty = {20}> {
    present = Concat <axis = 0> (past, x)
    length = Shape(present)
    is_late = Equal(length, twenty)
    bent = Sin(present)
    y = Where(is_late, bent, present)
}"""


@pytest.fixture
def flags(tmp_path):
    (tmp_path / "late.onnx").write_bytes(model_of(LATE))
    reproducer = ["--reproducer", tmp_path / "wrong.twr"]
    return [tmp_path / "late.onnx", "--shape", "past=0..300", "--state", "past=present", *reproducer]


@pytest.mark.parametrize(("steps", "runs"), [([], 256), (["--steps", 300], 300)])
def test_a_growing_state_is_followed(flags, steps, runs):
    (report,) = as_json("check", *flags, "--target", "cpu", *steps)["targets"]
    assert report["runs"][-1].startswith(f"{runs} runs in a row")


def test_a_kernel_that_goes_wrong_late_is_named_with_its_run(flags):
    env = faults(find="sin(", put="cos(")
    (report,) = as_json("check", *flags, "--target", "opencl", env=env, status=1)["targets"]
    assert "Sin" in report["problems"][0] and "run 20" in report["problems"][0]
    assert report["wrong_kernel"]


def test_steps_need_a_state_with_room(flags):
    assert (
        "only 300 of the 301"
        in tilewright("check", *flags, "--target", "cpu", "--steps", 301, status=2).stderr
    )
    assert "with state" in tilewright("check", *flags[:3], "--target", "cpu", "--steps", 5, status=2).stderr


def test_what_half_rounded_in_an_earlier_run_is_allowed_for_in_later_ones(tmp_path):
    """Only the first entry of the cache goes through a sum that half rounds coarsely."""
    model = model_of(
        """(float[1, 8] x, float[p, 8] past) => (y, present) <int64[1] zero = {0}, float far = {200}> {
            near = MatMul(x, one) high = Add(near, far) same = MatMul(high, one) coarse = Sub(same, far)
            length = Shape <end = 1> (past) is_first = Equal(length, zero) y = Where(is_first, coarse, x)
            present = Concat <axis = 0> (past, y)
        }""",
        one=np.eye(8, dtype=np.float32),
    )
    (tmp_path / "model.onnx").write_bytes(model)
    flags = ["--shape", "past=0..3x8", "--state", "past=present", "--target", "opencl", "--precision", "fp16"]
    (report,) = as_json("check", tmp_path / "model.onnx", *flags)["targets"]
    assert report["outputs"][1]["error"] > 5e-3
