"""No inexact rewrite feeds a rounding, a cast to an integer or a comparison."""

import numpy as np
import pytest

from tests.relay_lite.support import FULL, floats, kernels, run, run_onnxruntime
from tests.relay_lite.test_onnx import save

TARGETS = ["cpu", "opencl", *(["intel_gen9", "mali", "adreno"] if FULL else [])]
COUNTING = np.arange(2048, dtype=np.float32).reshape(256, 8)
CONSTANTS = {
    "eye": np.eye(8, dtype=np.float32),
    "c41": np.float32(41),
    "c7": np.float32(7),
    "part": np.float32(0.7),
    "half": np.float32(0.5),
}
# Each ends in `y`, and all of them share a model.
ENDINGS = [
    "q = Div(m, c41)  y = Floor(q)",
    "q = Div(m, c41)  t = Transpose(q)  r = Relu(t)  y = Cast<to=6>(r)",
    "q = Div(m, c41)  y = GreaterOrEqual(q, c7)",
    "q = Div(m, c41)  y = Mod<fmod=1>(q, c7)",
    "q = Div(m, c41)  r = MatMul(q, eye)  y = Floor(r)",
    "q = Div(m, c41)  d = Sub(q, c7)  t = Tanh(d)  y = Sign(t)",
    "p = Mul(m, part)  d = Sub(p, c7)  y = Floor(d)",
]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("ending", ENDINGS)
def test_arithmetic_after_a_product_is_as_written(ending, target, tmp_path):
    model = save(tmp_path, f"(float[256,8] x) => (y) {{ m = MatMul(x, eye)  {ending} }}", **CONSTANTS)
    expected = run_onnxruntime(model, {"x": COUNTING})["y"]
    np.testing.assert_array_equal(run(model, {"x": COUNTING}, target)["y"], expected)


def convolution(folder, ending, weights):
    text = f"(float[1,32,24,24] x) => (y) {{ c = Conv<pads=[1,1,1,1]>(x, w)  {ending} }}"
    return save(folder, text, w=weights, area=np.float32(288), zero=np.float32(0), other=floats(4, 32, 1, 1))


@pytest.mark.parametrize("target", TARGETS)
def test_a_box_filter_gives_exact_pixels(target, tmp_path):
    model = convolution(tmp_path, "q = Div(c, area)  y = Cast<to=2>(q)", np.ones((32, 32, 3, 3), np.float32))
    image = np.float32(np.arange(24 * 24).reshape(24, 24) // 3 + np.zeros((1, 32, 1, 1)))
    np.testing.assert_array_equal(
        run(model, {"x": image}, target)["y"], run_onnxruntime(model, {"x": image})["y"]
    )


@pytest.mark.parametrize(
    ("ending", "is_rewritten"),
    [
        ("q = Div(c, area)  y = LeakyRelu(q)", True),
        ("q = Div(c, area)  y = Elu(q)", True),
        ("q = Div(c, area)  y = ArgMax<axis=1>(q)", True),
        ("q = Div(c, area)  d = Conv(q, other)  y = Floor(d)", True),
        ("q = Div(c, area)  y = Greater(q, zero)", False),
        ("q = Div(c, area)  g = Greater(q, zero)  y = Where(g, q, area)", False),
    ],
)
def test_winograd_stays_where_the_last_bit_cannot_matter(ending, is_rewritten, tmp_path):
    # Mali's library decides by the shape alone, where the CPU's estimate depends on the processor.
    first = kernels(convolution(tmp_path, ending, floats(32, 32, 3, 3)), {}, "mali")[0]
    assert first["schedule"].startswith("winograd") == is_rewritten
