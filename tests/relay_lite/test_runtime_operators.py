"""ONNX Runtime's own operators for transformers, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import tilewright as tw
from tests.cli.support import tilewright
from tests.relay_lite.quantized_cases import Model
from tests.relay_lite.support import FULL, assert_agree, floats, run_onnxruntime

TARGETS = ["reference", "cpu", *(["opencl", "mali"] if FULL else [])]
GROUPED = "com.microsoft.GroupQueryAttention"
ANGLES = np.float32(np.arange(40)[:, None] * 0.7 ** np.arange(8))
TABLES = np.cos(ANGLES), np.sin(ANGLES)


def assert_follows(m, target):
    graph = tw.load(m.serialized(), inputs=m.inputs)
    assert graph.notes == []
    assert_agree(
        tw.Session(tw.compile(graph, target)).run(m.inputs), run_onnxruntime(m.serialized(), m.inputs)
    )


@pytest.mark.parametrize("target", TARGETS)
def test_grouped_attention(target):
    m = Model()

    def add(batch, time, past, lengths, total, packed=False, more=(), wanted=3, **attributes):
        fresh = (
            [m.input(floats(batch, time, 128)), "", ""]
            if packed
            else [m.input(floats(batch, time, width, seed=seed)) for seed, width in enumerate([64, 32, 32])]
        )
        cache = [m.input(floats(batch, 2, past, 16, seed=seed)) if past else "" for seed in (3, 4)]
        operands = [*fresh, *cache, m.input(np.int32(lengths) - 1), np.array(total, np.int32), *more]
        m.outputs += m.node(GROUPED, *operands, outputs=3, num_heads=4, kv_num_heads=2, **attributes)[:wanted]

    add(2, 5, 0, [5, 5], 5, more=TABLES, do_rotary=1)
    add(2, 1, 6, [7, 7], 7, packed=True, more=TABLES, do_rotary=1, rotary_interleaved=1)
    add(1, 3, 4, [7], 7, scale=0.4, softcap=2.0)
    # ONNX Runtime clears what lies past the tokens, unless it writes the cache in place.
    add(2, 1, 6, [7, 4], 7, wanted=1)
    add(1, 2, 12, [8], 8, local_window_size=3, wanted=1)
    add(1, 4, 0, [4], 4, more=["", "", "", floats(1, 1, 4, 4), floats(4)])
    assert_follows(m, target)


def decoder(past="past"):
    """As ONNX Runtime's model builder writes one, with the lengths taken from the mask."""
    m = Model()
    m.inputs = dict.fromkeys(["x", "attention_mask", "past_key_values.0.key", "past_key_values.0.value"])
    last = m.node(
        "Cast",
        m.node("Sub", m.node("ReduceSum", "attention_mask", np.int64([1])), np.int64(1)),
        to=TensorProto.INT32,
    )
    total = m.node(
        "Cast", m.node("Gather", m.node("Shape", "attention_mask"), np.int64(1)), to=TensorProto.INT32
    )
    m.node(
        GROUPED,
        "x",
        "",
        "",
        *list(m.inputs)[2:],
        last,
        total,
        *TABLES,
        num_heads=4,
        kv_num_heads=2,
        do_rotary=1,
    )
    m.nodes[-1].output[:] = ["y", "present.0.key", "present.0.value"]
    shapes = [[1, "time", 128], [1, "total"], [1, 2, past, 16], [1, 2, past, 16]]
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64 if "mask" in name else TensorProto.FLOAT, shape)
        for name, shape in zip(m.inputs, shapes, strict=True)
    ]
    graph = helper.make_graph(
        m.nodes,
        "decoder",
        inputs,
        [onnx.ValueInfoProto(name=name) for name in m.nodes[-1].output],
        m.constants,
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString()


def session_for(past, target="cpu"):
    shapes = {"x": (1, (1, 8), 128), "attention_mask": (1, (1, 32)), "past*": (1, 2, past, 16)}
    graph = tw.load(decoder(), shapes=shapes, state={"past_key_values.*": "present.*"})
    return graph, tw.Session(tw.compile(graph, target))


@pytest.mark.parametrize("past", [(0, 32), 32], ids=["growing", "fixed"])
@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_a_cache_as_state(past, target):
    graph, session = session_for(past, target)
    cache, total = [np.zeros((1, 2, 0, 16), np.float32)] * 2, 0
    for time in [5, 1, 3, 1]:
        total += time
        given = {"x": floats(1, time, 128, seed=total), "attention_mask": np.ones((1, total), np.int64)}
        y, *cache = run_onnxruntime(
            decoder(), given | {"past_key_values.0.key": cache[0], "past_key_values.0.value": cache[1]}
        ).values()
        assert_agree(session.run(given), {"y": y})
    assert target != "cpu" or tw.check(graph, target).problems == []


def test_a_growing_cache_refuses_a_length_that_is_not_its_own():
    _, session = session_for((0, 32))
    session.run({"x": floats(1, 4, 128), "attention_mask": np.ones((1, 4), np.int64)})
    with pytest.raises(tw.InputError, match="seqlens_k must be"):
        session.run({"x": floats(1, 1, 128), "attention_mask": np.int64([[1, 1, 0, 1, 1]])})


def test_the_flags_that_are_offered_for_a_cache_work(tmp_path):
    (tmp_path / "m.onnx").write_bytes(decoder())
    message = tilewright("inspect", tmp_path / "m.onnx", status=2).stderr
    flags = message.partition("on the device, give ")[2].replace("'", "").split()
    assert "--state" in flags
    assert (
        "looks like a cache"
        not in tilewright("inspect", tmp_path / "m.onnx", "--target", "cpu", *flags).stderr
    )
    fixed = ["--shape", "x=1x1x128", "--shape", "attention_mask=1x4", "--shape", "past*=1x2x3x16"]
    assert (
        "--state 'past_key_values.*=present.*'"
        in tilewright("inspect", tmp_path / "m.onnx", "--target", "cpu", *fixed).stderr
    )


@pytest.mark.parametrize("target", TARGETS)
def test_the_operators_of_encoders(target):
    m = Model()
    x, memory = m.input(floats(2, 5, 32)), m.input(floats(2, 7, 32))
    flags = np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])

    heads = "com.microsoft.MultiHeadAttention"
    m.output(heads, x, memory, memory, floats(96), m.input(np.int32([7, 3])), num_heads=4)
    m.output(heads, x, x, x, "", m.input(flags), m.input(floats(1, 4, 5, 5)), num_heads=4, scale=0.2)
    m.output(heads, x, m.input(floats(2, 4, 6, 8)), m.input(floats(2, 4, 6, 8, seed=1)), num_heads=4)
    pasts = [m.input(floats(2, 4, 3, 8, seed=seed)) for seed in (2, 3)]
    m.outputs += m.node(heads, x, x, x, "", "", "", *pasts, outputs=3, num_heads=4, unidirectional=1)

    attention = "com.microsoft.Attention"
    m.output(attention, x, floats(32, 96) / 6, floats(96), m.input(np.int32([5, 4, 0, 1])), num_heads=2)
    m.output(
        attention,
        x,
        floats(32, 48) / 6,
        floats(48),
        m.input(flags),
        num_heads=2,
        qkv_hidden_sizes=[12, 12, 24],
    )
    m.outputs += m.node(
        attention,
        x,
        floats(32, 96) / 6,
        floats(96),
        "",
        m.input(floats(2, 2, 4, 3, 8)),
        outputs=2,
        num_heads=4,
        unidirectional=1,
    )

    tables = [floats(rows, 32) for rows in (20, 9, 2)]
    ids = m.input(np.int32([[3, 19, 0, 4, 4], [7, 1, 2, 2, 9]]))
    m.outputs += m.node(
        "com.microsoft.EmbedLayerNormalization",
        ids,
        m.input(1 - flags),
        *tables,
        floats(32),
        floats(32, seed=1),
        m.input(flags),
        outputs=3,
    )
    m.outputs += m.node(
        "com.microsoft.SkipSimplifiedLayerNormalization", x, x, floats(32), floats(32, seed=1), outputs=4
    )[::3]
    m.output("com.microsoft.RotaryEmbedding", x, m.input(np.int64([11])), *TABLES, interleaved=1)
    m.output(
        "com.microsoft.RotaryEmbedding",
        x,
        m.input(np.int64(flags)),
        *TABLES,
        num_heads=1,
        rotary_embedding_dim=16,
    )
    assert_follows(m, target)


def test_bfloat16_is_computed_in_float32():
    m = Model()
    weights = (floats(8, 4).view(np.uint32) >> 16).astype(np.uint16)
    x = m.node("Cast", m.input(floats(2, 8)), to=TensorProto.BFLOAT16)
    m.output(
        "MatMul", x, TensorProto(data_type=TensorProto.BFLOAT16, dims=[8, 4], raw_data=weights.tobytes())
    )
    expected = m.inputs["x0"] @ (weights.astype(np.uint32) << 16).view(np.float32)
    assert_agree(
        tw.Session(tw.compile(tw.load(m.serialized()), "cpu")).run(m.inputs), {m.outputs[0]: expected}
    )


def test_a_merged_decoder_with_state_takes_the_branch_for_a_past():
    text = """<ir_version: 10, opset_import: ["": 21]>
    g (float[1, 1, n, 2] x, float[1, 1, p, 2] past, bool[1] use_cache_branch)
            => (float[1, 1, 1, 2] y, float[1, 1, t, 2] present) {
        present = If(use_cache_branch) <then_branch = a () => (longer) { longer = Concat<axis = 2>(past, x) },
                                        else_branch = b () => (first) { first = Identity(x) }>
        axes = Constant<value_ints = [2]>()
        y = ReduceSum(present, axes)
    }"""
    shapes = {"x": (1, 1, (1, 4), 2), "past": (1, 1, (0, 9), 2)}
    package = tw.compile(
        tw.load(onnx.parser.parse_model(text).SerializeToString(), shapes=shapes, state={"past": "present"}),
        "cpu",
    )
    session = tw.Session(package)
    assert [session.run({"x": np.ones((1, 1, count, 2), np.float32)})["y"].flat[0] for count in (3, 1)] == [
        3,
        4,
    ]
    assert "reference" not in [kernel.target for kernel in package.kernels]
