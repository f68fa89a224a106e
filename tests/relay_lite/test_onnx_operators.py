"""Less common operators and attributes, one node each, against ONNX Runtime. They also seed the fuzzer."""

import numpy as np
import pytest

from tests.relay_lite.support import TARGETS, assert_agree, floats, run, run_onnxruntime
from tests.relay_lite.test_onnx import longs, save


def case(node, *operands, outputs="y", opset=22):
    """A tuple is the shape of a float input, None is an omitted operand, and the rest are constants."""
    return node, operands, outputs, opset


def write_case(folder, node, operands, outputs, opset):
    """Gives the model's path and its inputs."""
    names = ['""' if operand is None else f"x{index}" for index, operand in enumerate(operands)]
    named = dict(zip(names, operands, strict=True))
    inputs = {n: floats(*x, seed=names.index(n)) for n, x in named.items() if isinstance(x, tuple)}
    constants = {n: np.asarray(x) for n, x in named.items() if x is not None and n not in inputs}
    declared = ", ".join(f"float{list(array.shape)} {name}" for name, array in inputs.items())
    text = f"({declared}) => ({outputs}) {{ {outputs} = {node}({', '.join(names)}) }}"
    return save(folder, text, opset, **constants), inputs


IMAGE, ROWS = (2, 2, 5, 4), (3, 4)
HALF, BYTES = np.float32(0.5), np.arange(12, dtype=np.uint8).reshape(3, 4)
SUM = "body = b (s, e) => (t, u) { t = Add(s, e)  u = Neg(t) }"
CASES = [
    case("AffineGrid<align_corners=1>", (1, 2, 3), longs(1, 1, 3, 2)),
    case("Attention<is_causal=1>", (1, 2, 3, 4), (1, 1, 3, 4), (1, 1, 3, 4), (3, 3), opset=23),
    case("Attention<q_num_heads=2, kv_num_heads=2, softcap=2.0>", (1, 3, 4), (1, 2, 4), (1, 2, 4), opset=23),
    case("BatchNormalization<spatial=0>", (2, 3, 4), ROWS, ROWS, ROWS, np.float32(BYTES + 1), opset=7),
    case('BitShift<direction="LEFT">', BYTES, np.uint8([3])),
    case("BlackmanWindow<periodic=0>", 6),
    case("CenterCropPad<axes=[-1, 2]>", IMAGE, longs(7, 2)),
    case("Celu<alpha=2.0>", ROWS, opset=12),
    case("Clip<min=-0.5>", ROWS, opset=7),
    case("Col2Im<strides=[2, 1], pads=[0, 1, 0, 0]>", (1, 4, 8), longs(5, 4), longs(2, 2)),
    case("Compress<axis=1>", ROWS, [True, False, True]),
    case("ConstantOfShape<value=int32[1]{7}>", longs(2, 3)),
    case("ConvTranspose<strides=[2], output_shape=[7]>", (1, 2, 3), (2, 2, 2)),
    case("DFT<onesided=1>", (1, 6, 1), 8, 1),
    case("DFT<inverse=1>", (1, 5, 2), opset=17),
    case("DeformConv", (1, 2, 3, 3), (2, 2, 2, 2), (1, 8, 2, 2), (2,), (1, 4, 2, 2)),
    case("Dropout", ROWS, HALF, False, outputs="y, mask"),
    case("DynamicQuantizeLinear", ROWS, outputs="y, scale, zero"),
    case('Einsum<equation="ij,...jk->k...">', ROWS, (2, 4, 2)),
    case("EyeLike<k=-1>", ROWS),
    *(
        case(f"com.microsoft.FusedConv<pads=[1, 1, 1, 1], {activation}>", IMAGE, (2, 2, 3, 3), (2,), *added)
        for activation, added in [
            ('activation="Relu"', [IMAGE]),
            ('activation="Clip", activation_params=[-0.5, 1.0]', []),
            ('activation="LeakyRelu", activation_params=[0.25]', []),
            ('activation="HardSigmoid", activation_params=[0.25, 0.125]', []),
        ]
    ),
    *(
        case(f"com.microsoft.FusedGemm<transB=1, alpha=0.5, {activation}>", ROWS, (2, 4), (2,))
        for activation in [
            'activation="Tanh"',
            'activation="Elu", activation_alpha=0.5',
            'activation="Selu", activation_alpha=0.5, activation_gamma=2.0',
            'activation="HardSigmoid", activation_alpha=0.25, activation_beta=0.125',
        ]
    ),
    case("com.microsoft.FusedMatMul<transA=1, alpha=0.5>", (2, 4, 3), (4, 5)),
    case("com.microsoft.FusedMatMul<transBatchA=1, transBatchB=1, transB=1>", (3, 2, 6, 4), (5, 2, 6, 4)),
    case("GatherND<batch_dims=1>", IMAGE, longs([1, -2], [0, 4])),
    case('GridSample<mode="cubic", padding_mode="reflection">', IMAGE, (2, 2, 3, 2)),
    case('GridSample<mode="nearest", align_corners=1>', IMAGE, (2, 2, 3, 2)),
    case("GlobalLpPool<p=3>", IMAGE, opset=2),
    case("GroupNormalization<num_groups=2>", IMAGE, (2,), (2,)),
    case("Hardmax", IMAGE, opset=11),
    case("IsInf<detect_negative=0>", np.float32([np.inf, -np.inf, np.nan])),
    case("LpNormalization<p=1, axis=0>", ROWS),
    case("LpPool<kernel_shape=[2, 3], strides=[2, 2], pads=[1, 0, 0, 1]>", IMAGE),
    case("MaxPool<kernel_shape=[2, 2], dilations=[2, 1], storage_order=1>", IMAGE, outputs="y, at"),
    case("MaxUnpool<kernel_shape=[2], strides=[2]>", (1, 1, 2), longs([[1, 2]])),
    case("MeanVarianceNormalization<axes=[1]>", ROWS),
    case("MeanVarianceNormalization<across_channels=1, normalize_variance=1>", IMAGE, opset=7),
    case("MeanVarianceNormalization<across_channels=0, normalize_variance=0>", IMAGE, opset=7),
    case("MelWeightMatrix", 3, 16, 8000, np.float32(100), np.float32(3500)),
    case(
        "NegativeLogLikelihoodLoss<ignore_index=1>", ROWS, longs(0, 1, 3), np.float32([1, 2, 3, 4]), opset=13
    ),
    case(
        "NonMaxSuppression<center_point_box=1>", np.abs(floats(1, 5, 4)), (1, 2, 5), [3], [HALF / 4], [-HALF]
    ),
    case("NonZero", ROWS),
    case("OneHot<axis=0>", longs(1, -1, 5), 3, np.float32([2, 5])),
    case('Pad<mode="edge">', ROWS, longs(2, -1), None, longs(-1)),
    case("QuantizeLinear<axis=1, block_size=3>", ROWS, np.full((3, 2), HALF / 8), BYTES[:, :2] + 100),
    case("RMSNormalization<axis=1>", (2, 3, 4), ROWS, opset=23),
    case("Range", HALF, np.float32(-2), np.float32(-0.75)),
    case('Resize<mode="linear", antialias=1, axes=[2]>', IMAGE, None, np.float32([0.5])),
    case('Resize<axes=[2, 3], keep_aspect_ratio_policy="not_larger">', IMAGE, None, None, longs(10, 10)),
    case(
        'Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize">',
        ROWS,
        np.float32([0.25, 0, 1.25, 0.5]),
        None,
        longs(4, 3),
    ),
    case("ReverseSequence", ROWS, longs(1, 2, 3, 2)),
    case(
        'RoiAlign<sampling_ratio=2, output_width=2, mode="avg">',
        IMAGE,
        np.float32([[0, 1, 3, 3]]),
        longs(1),
        opset=16,
    ),
    case("RotaryEmbedding<interleaved=1>", (1, 2, 3, 4), (5, 2), (5, 2), longs([0, 4, 2]), opset=23),
    case("STFT", (1, 9, 1), 2, (4,)),
    case(f"Scan<num_scan_inputs=1, scan_input_directions=[1], {SUM}>", (4,), ROWS, outputs="y, all"),
    case('ScatterElements<axis=1, reduction="max">', ROWS, longs([1, -3]), (1, 2)),
    case('ScatterND<reduction="add">', ROWS, longs([1], [1]), (2, 4)),
    case("Shrink<bias=2.0>", np.int32([7, -5, 0])),
    case("Slice<starts=[-9, 1], ends=[2, 99]>", ROWS, opset=9),
    case('SoftmaxCrossEntropyLoss<reduction="sum">', ROWS, longs(0, 1, 3), opset=13),
    case("Squeeze", (1, 3, 1)),
    case("Unique<sorted=0>", np.float32([2, 1, 1, 3]), outputs="y, first, inverse, counts"),
    case('Upsample<mode="linear", scales=[1.0, 1.0, 2.0, 1.5]>', IMAGE, opset=7),
]

SEQUENCES = """(float[3,4] x) => (y, count) {
    one = Constant<value_int=1>()  parts = SplitToSequence<axis=1>(x)  first = SequenceAt(parts, one)
    more = SequenceInsert(parts, first)  fewer = SequenceErase(more, one)  count = SequenceLength(fewer)
    mapped = SequenceMap<body = b (float[3,1] e) => (float[3,1] r) { r = Neg(e) }>(fewer)
    y = ConcatFromSequence<axis=0, new_axis=1>(mapped) }"""
COUNTED_LOOP = """(float[3,4] x) => (y, all) {
    trips = Constant<value_int=3>()
    y, all = Loop(trips, "", x) <body = b (int64 i, bool c, v) => (bool d, w, row) {
        d = Identity(c)  row = Gather(v, i)  k = Constant<value=float[4]{1, 2, 3, 4}>()  w = Mul(v, k) }> }"""


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("parts", CASES, ids=lambda parts: parts[0].split("<")[0])
def test_operator(parts, target, tmp_path):
    model, inputs = write_case(tmp_path, *parts)
    assert_agree(run(model, inputs, target), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("text", [SEQUENCES, COUNTED_LOOP], ids=["sequences", "loop"])
def test_what_is_unrolled(text, tmp_path):
    model, inputs = save(tmp_path, text), {"x": floats(3, 4)}
    assert_agree(run(model, inputs), run_onnxruntime(model, inputs))


def test_gemm_scales_integers_by_a_fraction(tmp_path):
    a, b, c = np.int32([[2, 4]]), np.int32([[3], [5]]), np.int32([10])
    model, _ = write_case(tmp_path, *case("Gemm<alpha=0.5, beta=1.5>", a, b, c))
    assert_agree(run(model, {}), {"y": np.int32([[13 + 15]])})


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_grid_sample_is_zero_outside_whatever_the_image_holds(mode, target, tmp_path):
    model, inputs = write_case(tmp_path, *case(f'GridSample<mode="{mode}">', (1, 1, 4, 4), (1, 1, 3, 2)))
    inputs["x0"][0, 0, ::3, ::3] = [[np.inf, np.nan], [-np.inf, np.inf]]
    inputs["x1"][:] = [[-3, -3], [4, -3], [5, 5]]
    assert_agree(run(model, inputs, target), {"y": np.zeros((1, 1, 1, 3), np.float32)})


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("operator", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_an_empty_sequence_ends_in_zeros(operator, gates, target, tmp_path):
    operands = (3, 2, 4), (2, 5 * gates, 4), (2, 5 * gates, 5), None, np.int32([0, 2]), (2, 2, 5)
    node = f'{operator}<hidden_size=5, direction="bidirectional">'
    model, inputs = write_case(tmp_path, *case(node, *operands, outputs="y, last"))
    outputs = run(model, inputs, target)
    assert not outputs["last"][:, 0].any()
    assert_agree(outputs, run_onnxruntime(model, inputs))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("node", "mask", "blind"),
    [
        ("Attention", np.bool_([[1, 0, 1], [0, 0, 0], [1, 1, 1]]), 1),
        ("Attention", np.float32([[0, 1, 0], [0, 0, 0], [-np.inf] * 3]), 2),
        ("Attention<is_causal=1>", np.bool_([[0, 1, 1]] * 3), 0),
    ],
)
def test_a_query_that_may_see_no_key_gives_zeros(node, mask, blind, target, tmp_path):
    model, inputs = write_case(tmp_path, *case(node, *[(1, 2, 3, 4)] * 3, mask, opset=23))
    bias = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
    bias = bias + (np.triu(np.full((3, 3), -np.inf), 1) if "causal" in node else 0)
    powers = np.exp(inputs["x0"] @ inputs["x1"].swapaxes(2, 3) / 2 + bias)
    expected = powers / np.maximum(powers.sum(-1, keepdims=True), 1e-30) @ inputs["x2"]
    assert not expected[:, :, blind].any()
    assert_agree(run(model, inputs, target), {"y": np.float32(expected)})
