"""Plain fp16 is safe for masks and for norms, however they are spelt."""

import numpy as np
import pytest

from tests.relay_lite.support import FULL, assert_agree, floats, kernels, run, run_onnxruntime
from tests.relay_lite.test_onnx import longs, save

TARGETS = ["opencl", *(["intel_gen9", "mali", "adreno"] if FULL else [])]
LOWEST = np.finfo(np.float32).min
CONSTANTS = {
    "w": floats(16, 16) / 4,
    "ones": np.ones((16, 1), np.float32),
    "last": longs(-1),
    "middle": longs(1),
    **{
        name: np.float32(value)
        for name, value in {
            "zero": 0,
            "one": 1,
            "two": 2,
            "eps": 1e-12,
            "root": -0.5,
            "lowest": LOWEST,
            "bert": -1e4,
        }.items()
    },
}
# From `s`, the scores, and `keep` or `bias` to `p`, the weights. The second sentence is all padding.
MASKS = {
    "a product with the lowest float": "f = Cast<to=1>(keep)  i = Sub(one, f)  b = Mul(i, lowest)  "
    "m = Add(s, b)  p = Softmax(m)",
    "a product with -10000": "f = Cast<to=1>(keep)  i = Sub(one, f)  b = Mul(i, bert)  m = Add(s, b)  "
    "p = Softmax(m)",
    "Where": "k = Cast<to=9>(keep)  m = Where(k, s, lowest)  p = Softmax(m)",
    "Min": "k = Cast<to=9>(keep)  n = Neg(lowest)  b = Where(k, n, lowest)  m = Min(s, b)  p = Softmax(m)",
    "an additive input": "m = Add(s, bias)  p = Softmax(m)",
    "a softmax in steps": "m = Add(s, bias)  g = ReduceMax(m, last)  d = Sub(m, g)  e = Exp(d)  "
    "z = ReduceSum(e, last)  p = Div(e, z)",
}
# From `h` to `n`.
NORMS = {
    "Pow": "q = Pow(h, two)  v = ReduceMean(q, last)  a = Add(v, eps)  r = Sqrt(a)  i = Div(one, r)  "
    "n = Mul(h, i)",
    "Mul and a negative power": "q = Mul(h, h)  v = ReduceMean(q, last)  r = Pow(v, root)  n = Mul(h, r)",
    "ReduceL2": "r = ReduceL2(h, last)  s = Shape(h)  e = Expand(r, s)  n = Div(h, e)",
    "two differences": "u = ReduceMean(h, last)  a = Sub(h, u)  b = Sub(h, u)  q = Mul(a, b)  "
    "v = ReduceMean(q, last)  r = Sqrt(v)  n = Div(a, r)",
    "the mean of squares less the squared mean": "u = ReduceMean(h, last)  q = Mul(h, h)  "
    "v = ReduceMean(q, last)  "
    "z = Mul(u, u)  d = Sub(v, z)  r = Sqrt(d)  c = Sub(h, u)  n = Div(c, r)",
    "a product with ones": "q = Mul(h, h)  v = MatMul(q, ones)  r = Sqrt(v)  n = Div(h, r)",
    "Einsum": 'v = Einsum<equation="btc,btc->bt">(h, h)  u = Unsqueeze(v, last)  r = Sqrt(u)  n = Div(h, r)',
    "one operator": "g = ConstantOfShape<value=float[1]{1}>(sixteen)  "
    "n = LayerNormalization<epsilon=1e-12>(h, g)",
}


def assert_right_in_half(model, inputs, target):
    assert_agree(
        run(model, inputs, target, "--precision", "fp16"), run_onnxruntime(model, inputs), error=1e-2
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", MASKS)
def test_a_masked_row(name, target, tmp_path):
    text = f"""(float[2,6,16] x, int64[2,1,6] keep, float[2,1,6] bias) => (y) {{ q = MatMul(x, w)
        t = Transpose<perm=[0,2,1]>(x)  s = MatMul(q, t)  {MASKS[name]}  y = MatMul(p, x) }}"""
    keep = longs([[1, 1, 1, 1, 0, 0]], [[0] * 6])
    inputs = {"x": floats(2, 6, 16) / 2, "keep": keep, "bias": np.where(keep, 0, LOWEST)}
    assert_right_in_half(save(tmp_path, text, **CONSTANTS), inputs, target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", NORMS)
def test_a_norm_of_large_and_of_small_values(name, target, tmp_path):
    text = f"(float[2,6,16] x) => (y) {{ h = MatMul(x, w)  {NORMS[name]}  y = MatMul(n, w) }}"
    x = floats(2, 6, 16) * np.float32([3000, 5e-4]).reshape(2, 1, 1)
    assert_right_in_half(save(tmp_path, text, sixteen=longs(16), **CONSTANTS), {"x": x}, target)


def test_the_activations_around_a_norm_stay_in_half(tmp_path):
    text = f"(float[2,6,16] x) => (y) {{ h = MatMul(x, w)  {NORMS['Pow']}  y = MatMul(n, w) }}"
    first, *_, last = kernels(save(tmp_path, text, **CONSTANTS), {}, "opencl", "--precision", "fp16")
    assert first["outputs"][0]["storage"] == last["inputs"][0]["storage"] == "float16"
