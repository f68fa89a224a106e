"""State that a session keeps, and entry points that share it."""

import pickle

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import tilewright as tw
from tests.relay_lite.support import assert_agree, floats, run_onnxruntime
from tests.relay_lite.tflite_cases import LAYERS
from tests.relay_lite.tflite_writer import Tensor, ints, layer, options, real, result, weights, write_model
from tests.relay_lite.varying_support import TARGETS, model_of, on_reference

DECODER = model_of(
    """(float[1, 2, n, 8] x,
        float[1, 2, p, 8] "past_key_values.0.key", float[1, 2, p, 8] "past_key_values.0.value")
    => (y, "present.0.key", "present.0.value") {
        key = MatMul(x, w)
        y, "present.0.key", "present.0.value" =
            Attention <is_causal = 1> (x, key, x, , "past_key_values.0.key", "past_key_values.0.value")
    }""",
    opset=23,
    w=floats(8, 8),
)


def decoder(tokens):
    return tw.load(
        DECODER, shapes={"x": (1, 2, tokens, 8), "past*": (1, 2, (0, 12), 8)}, state={"past.*": "present.*"}
    )


def assert_decodes(run, lengths):
    """`run` gives the outputs of the next step."""
    past = {f"past_key_values.0.{part}": floats(1, 2, 0, 8) for part in ("key", "value")}
    for seed, length in enumerate(lengths):
        inputs = {"x": floats(1, 2, length, 8, seed=seed)}
        expected = run_onnxruntime(DECODER, inputs | past)
        past = {name: expected.pop(name.replace("past_key_values", "present")) for name in past}
        assert_agree(run(inputs), expected)


@pytest.mark.parametrize("target", TARGETS)
def test_a_cache_grows_until_it_is_full(target):
    package = tw.compile(pickle.loads(pickle.dumps(decoder((1, 6)))), target)
    assert [port[0] for port in package.inputs + package.outputs] == ["x", "y"]
    assert ["State"] not in [kernel.ops for kernel in package.kernels] or target == "reference"
    session, other = tw.Session(package), tw.Session(package)

    def run(inputs):
        if inputs["x"].shape[2] == 2:
            with pytest.raises(tw.InputError, match=r'"past_key_values.0.key".*0\.\.12.* is full'):
                session.run({"x": floats(1, 2, 3, 8)})
        return session.run(inputs)

    assert_decodes(run, [5, 1, 1, 3, 2])
    assert_decodes(other.run, [1])
    session.reset()
    assert_decodes(session.run, [6, 6])


def test_entry_points_share_weights_and_state():
    package = tw.compile({"prompt": decoder((1, 6)), "token": decoder(1)}, "cpu")
    assert package.entries == ["prompt", "token"]
    assert len(package.states) == 2
    session = tw.Session(package)
    assert_decodes(
        lambda given: session.run(given, entry="token" if given["x"].shape[2] == 1 else None), [4, 1, 1, 2, 1]
    )
    with pytest.raises(tw.InputError, match=r'no entry point "other".*"prompt", "token"'):
        session.run({}, entry="other")


def test_a_weight_of_two_entry_points_is_stored_once(tmp_path):
    model = model_of("(float[n, 256] x) => (y) { y = MatMul(x, w) }", w=floats(256, 512))
    graphs = {name: tw.load(model, shapes={"x": (rows, 256)}) for name, rows in [("one", 1), ("many", 64)]}
    tw.compile(graphs, "cpu").save(tmp_path / "package")
    assert (tmp_path / "package").stat().st_size < 1.2 * len(model)


@pytest.mark.parametrize("target", TARGETS)
def test_a_scatter_writes_a_cache_in_place_or_not_at_all(target):
    model = model_of(
        """(float[2, 6, 4] cache, float[2, 1, 4] row, int64[2] at) => (y, next) {
            next = TensorScatter(cache, row, at)
            y = Neg(next)
        }""",
        opset=24,
    )
    package = tw.compile(tw.load(model, state={"cache": "next"}), target)
    assert target == "reference" or (
        on_reference(package) == [] and ["State"] not in [k.ops for k in package.kernels]
    )
    session, cache = tw.Session(package), np.zeros((2, 6, 4), np.float32)
    for step in range(3):
        with pytest.raises(tw.InputError, match="index 6 is out of range"):
            session.run({"row": floats(2, 1, 4), "at": np.int64([5, 6])})
        row = floats(2, 1, 4, seed=step)
        cache[[0, 1], [step, step + 2]] = row[:, 0]
        assert_agree(session.run({"row": row, "at": np.int64([step, step + 2])}), {"y": -cache})


def test_states_may_take_each_others_values():
    model = model_of(
        """(float[2] x, float[2] a, float[2] b) => (y, a2, b2) {
            y = Identity(b)
            a2 = Identity(x)
            b2 = Identity(a)
        }"""
    )
    session = tw.Session(tw.compile(tw.load(model, state={"a": "a2", "b": "b2"}), "cpu"))
    assert [session.run({"x": np.float32([n, n])})["y"][0] for n in range(1, 6)] == [0, 0, 1, 2, 3]


@pytest.mark.parametrize(
    ("shapes", "state", "message"),
    [
        ((0, 12), {"cache.*": "present.*"}, 'no input "cache.\\*"'),
        ((0, 12), {"past.*": "next.*"}, 'no one output matches "next.\\*"'),
        (0, {"past.*": "present.*"}, "a state that grows needs a range"),
    ],
)
def test_bad_states_are_refused(shapes, state, message):
    with pytest.raises(tw.InputError, match=message):
        tw.load(DECODER, shapes={"x": (1, 2, 1, 8), "past*": (1, 2, shapes, 8)}, state=state)


def test_check_makes_several_steps():
    report = tw.check(tw.join_entries({"prompt": decoder((1, 6)), "token": decoder(1)}), "cpu")
    assert report.passed, report.problems
    assert 'entry point "token", run 4' in report.runs
    assert set(report.errors) == {"y", "present.0.key", "present.0.value"}


def assert_streams(path, inputs, target):
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    session, firsts = tw.Session(tw.compile(tw.load(path), target)), []
    for _ in range(3):
        for port in interpreter.get_input_details():
            interpreter.set_tensor(port["index"], inputs[port["name"]])
        interpreter.invoke()
        expected = {
            port["name"]: interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()
        }
        firsts.append(expected)
        assert_agree(session.run(inputs), expected)
    assert any(not np.array_equal(firsts[0][name], expected[name]) for name in expected)
    session.reset()
    assert_agree(session.run(inputs), firsts[0])


@pytest.mark.parametrize("target", TARGETS)
def test_a_tflite_lstm_keeps_its_state(target, tmp_path):
    case = next(case for case in LAYERS if case[0] == "UNIDIRECTIONAL_SEQUENCE_LSTM")
    assert_streams(tmp_path / "model.tflite", write_model(tmp_path / "model.tflite", [case]), target)


def variable():
    """The layer that makes a handle, and the handle."""
    handle = Tensor(np.zeros((), np.int32), "output", fields={"type": 13})
    return layer("VAR_HANDLE", [], options("VarHandle", sharedName="total"), handle), handle


def assign(handle, value):
    return "ASSIGN_VARIABLE", [handle, value], options("AssignVariable"), []


def read(handle, value):
    return layer("READ_VARIABLE", [handle], options("ReadVariable"), value)


@pytest.mark.parametrize("target", TARGETS)
def test_a_tflite_variable_starts_as_its_model_says_and_changes_in_a_loop(target, tmp_path):
    (outer, total), (start, first), (inner, looped) = variable(), variable(), variable()
    before, scaled, seen = (Tensor(np.zeros(3, np.float32), "output") for _ in range(3))
    main = [
        ("CALL_ONCE", [], options("CallOnce", initSubgraphIndex=1), []),
        layer(
            "WHILE", [ints([0])], options("While", condSubgraphIndex=2, bodySubgraphIndex=3), result(np.int32)
        ),
        outer,
        read(total, seen),
        layer("ADD", [seen, real(3)], options("Add")),
    ]
    condition = [layer("LESS", [ints([0], "input"), ints([4])], None, result(bool))]
    body = [
        inner,
        read(looped, before),
        layer("ADD", [before, weights(3, seed=2)], options("Add"), scaled),
        assign(looped, scaled),
        layer("ADD", [ints([0], "input"), ints([1])], options("Add"), result(np.int32)),
    ]
    inputs = write_model(tmp_path / "model.tflite", main, [start, assign(first, weights(3))], condition, body)
    assert_streams(tmp_path / "model.tflite", inputs, target)
