"""What a detector's tail does to the rows that survive, against ONNX Runtime."""

import numpy as np
import pytest

from tests.relay_lite.support import TARGETS, assert_agree, floats, run, run_onnxruntime
from tests.relay_lite.test_onnx import longs, save

# `rows` is [?, 4], `masks` is [?, 4, 6, 6], `kept` is [?], and `n` holds that extent.
HEAD = """(float[8] scores, float[8,4] boxes, float[8,4,6,6] maps) => (y) {
    above = Greater(scores, zero)  found = NonZero(above)  kept = Squeeze(found, i0)
    rows = Gather(boxes, kept)  masks = Gather(maps, kept)  n = Shape<end=1>(rows)"""
CONSTANTS = {
    "zero": np.float32(0),
    "pair": np.float32([0, 1]),
    "four": floats(4),
    "filters": floats(2, 4, 3, 3),
    "matrix": floats(4, 4),
    "s0": np.int64(0),
    "s1": np.int64(1),
    "ten": longs(10),
    **{f"i{number}": longs(number) for number in range(5)},
    "last": longs(-1),
}
TAILS = {
    "Squeeze": "u = Unsqueeze(rows, i0)  y = Squeeze(u)",
    "Pad to a fixed count": "d = Sub(ten, n)  p = Concat<axis=0>(i0, i0, d, i0)  y = Pad(rows, p)",
    "Pad one axis with a value": "p = Concat<axis=0>(n, last)  y = Pad(rows, p, zero, i1)",
    "Pad that crops": "d = Sub(i2, n)  p = Concat<axis=0>(i0, i1, d, i0)  y = Pad(rows, p)",
    **{
        f"Pad by {mode}": f'd = Sub(n, i1)  p = Concat<axis=0>(d, i0, d, i1)  y = Pad<mode="{mode}">(rows, p)'
        for mode in ["edge", "reflect", "wrap"]
    },
    "Split evenly": "t = Concat<axis=0>(rows, rows)  a, y = Split<num_outputs=2>(t)",
    "Split unevenly": "y, b = Split<num_outputs=2>(rows)",
    "Split columns": "a, y = Split<axis=1, num_outputs=2>(rows)",
    "Trilu": "t = Transpose(rows)  m = MatMul(rows, t)  y = Trilu(m, s1)",
    "EyeLike": "t = Transpose(rows)  m = MatMul(rows, t)  y = EyeLike(m)",
    "Einsum": 'y = Einsum<equation="ik,jk->ij">(rows, rows)',
    "Einsum over the rows": 'y = Einsum<equation="nc,nchw->hw">(rows, masks)',
    "Gemm": "y = Gemm<transB=1>(rows, matrix, four)",
    "OneHot": "c = Squeeze(n)  r = Range(s0, c, s1)  y = OneHot(r, c, pair)",
    "Hardmax": "y = Hardmax<axis=0>(rows)",
    "CumSum": "y = CumSum<exclusive=1, reverse=1>(rows, s0)",
    "ArgMax": "y = ArgMax<axis=0, keepdims=0>(rows)",
    "ReduceMean": "y = ReduceMean(rows, i0)",
    "Flatten": "y = Flatten(masks)",
    "Slice backwards": "s = Constant<value_ints=[-99]>()  y = Slice(rows, last, s, i0, last)",
    "Gather the last": "y = Gather(rows, last)",
    "Expand": "s = Concat<axis=0>(n, i4)  y = Expand(four, s)",
    "ConstantOfShape": "y = ConstantOfShape<value=float[1]{2}>(n)",
    "ScatterND": "u = Unsqueeze(kept, i1)  r = Neg(rows)  y = ScatterND(boxes, u, r)",
    "ReverseSequence": "l = Expand(n, i4)  y = ReverseSequence(rows, l)",
    "Conv and pool": "c = Conv(masks, filters)  y = MaxPool<kernel_shape=[2, 2], ceil_mode=1>(c)",
    "GroupNormalization": "y = GroupNormalization<num_groups=2>(masks, four, four)",
    "InstanceNormalization": "y = InstanceNormalization(masks, four, four)",
    "DepthToSpace": "y = DepthToSpace<blocksize=2>(masks)",
    "Resize": 'z = Concat<axis=0>(n, i4, ten, ten)  y = Resize<mode="linear">(masks, "", "", z)',
    "GridSample": "s = Slice(masks, i0, i2, i1)  g = Transpose<perm=[0, 2, 3, 1]>(s)  "
    "y = GridSample(masks, g)",
    "RoiAlign": "r = Abs(rows)  y = RoiAlign<sampling_ratio=2, output_height=2>(maps, r, kept)",
    "LSTM over the rows as a batch": "u = Unsqueeze(rows, i0)  w = Unsqueeze(matrix, i0)  "
    "z = Slice(w, i0, i1, i2)  y = LSTM<hidden_size=1>(u, w, z)",
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", TAILS)
def test_one_package_serves_any_count(name, target, tmp_path):
    model = save(tmp_path, f"{HEAD} {TAILS[name]} }}", 21, **CONSTANTS)
    for count in 2, 5:
        inputs = {
            "scores": np.float32(count - np.arange(8)),
            "boxes": floats(8, 4),
            "maps": floats(8, 4, 6, 6),
        }
        assert_agree(run(model, inputs, target), run_onnxruntime(model, inputs))
