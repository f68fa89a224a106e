"""The LiteRT delegate, through ai-edge-litert."""

import gc
import random

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import tilewright as tw
from bench.tflite import run
from tests.relay_lite import tflite_writer as w
from tests.relay_lite.support import SHARED, assert_agree, floats, needs_shared, slow

PLAIN = {"experimental_op_resolver_type": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES}


def compiled(model, folder, target="cpu", **options):
    tw.compile(tw.load(model, **options), target).save(folder / "model.twp")
    return folder / "model.twp"


def interpreter(model, delegate=None):
    return Interpreter(str(model), experimental_delegates=[delegate] if delegate else [], **PLAIN)


def is_delegated(each):
    return "DELEGATE" in [node["op_name"] for node in each._get_ops_details()]


def dense(path, activation=0, seed=1, width=8):
    settings = w.options("FullyConnected", fusedActivationFunction=activation)
    return w.write_model(
        path, [w.layer("FULLY_CONNECTED", [w.real(2, 6), w.weights(width, 6, seed=seed), None], settings)]
    )


@needs_shared
@pytest.mark.parametrize(
    "name", [pytest.param("ssd-mobilenet-v1-uint8", marks=slow), "espcn-fp16-cast-uint8"]
)
def test_eight_interpreters_live_run_and_end_in_any_order(name, tmp_path):
    model, inputs = (
        SHARED / "models" / name / "model.tflite",
        dict(np.load(SHARED / "models" / name / "inputs.npz")),
    )
    package, expected = compiled(model, tmp_path, inputs=inputs), run(interpreter(model), inputs)
    shared = tw.litert.delegate(package)
    living = [
        interpreter(model, shared if number % 2 else tw.litert.delegate(package, threads=1))
        for number in range(8)
    ]
    del shared
    order = random.Random(0)
    while living:
        order.shuffle(living)
        for each in living[:3]:
            assert is_delegated(each)
            assert_agree(run(each, inputs), expected, steps=1)
        del each
        living.pop()
        gc.collect()


@pytest.mark.parametrize("change", [{"activation": 1}, {"seed": 2}, {"width": 4}, {"width": 40000}])
def test_a_package_of_another_model_is_refused(change, tmp_path, capfd):
    dense(tmp_path / "other.tflite", **change)
    inputs = dense(model := tmp_path / "model.tflite")
    each = interpreter(model, tw.litert.delegate(compiled(tmp_path / "other.tflite", tmp_path)))
    assert not is_delegated(each) and "compiled from another model" in capfd.readouterr().err
    assert_agree(run(each, inputs), run(interpreter(model), inputs))


@pytest.mark.parametrize(
    ("target", "words"),
    [("cpu -mtriple=aarch64-linux-android", "is for arm-64-android"), (None, "cannot read")],
)
def test_litert_runs_the_model_if_the_package_cannot(target, words, tmp_path, capfd):
    inputs = dense(model := tmp_path / "model.tflite")
    each = interpreter(
        model, tw.litert.delegate(compiled(model, tmp_path, target) if target else "missing.twp")
    )
    assert not is_delegated(each) and words in capfd.readouterr().err
    assert_agree(run(each, inputs), run(interpreter(model), inputs))


def test_inputs_are_resized_within_their_ranges(tmp_path):
    dense(model := tmp_path / "model.tflite")
    delegate = tw.litert.delegate(compiled(model, tmp_path, shapes={"t:0": ((1, 9), 6)}))
    each = Interpreter(model_content=model.read_bytes(), experimental_delegates=[delegate], **PLAIN)
    assert is_delegated(each)
    for rows in 2, 9, 1:
        inputs = {"t:0": floats(rows, 6)}
        assert_agree(run(each, inputs), run(interpreter(model), inputs))
    with pytest.raises(RuntimeError, match=r"1\.\.9"):
        run(each, {"t:0": floats(10, 6)})


def test_a_loop_is_taken_whole_and_its_body_draws_no_warning(tmp_path, capfd):
    w.write_loop(model := tmp_path / "loop.tflite", 5)
    each = interpreter(model, tw.litert.delegate(compiled(model, tmp_path)))
    assert is_delegated(each) and "Tilewright" not in capfd.readouterr().err
    assert [array.tolist() for array in run(each, {}).values()] == [[5]]


@needs_shared
def test_each_signature_gets_its_own_entry_point(tmp_path, capfd):
    model = SHARED / "new-cases/tflite-second-signature/model.tflite"
    ours, theirs = interpreter(model, tw.litert.delegate(compiled(model, tmp_path))), interpreter(model)
    assert is_delegated(ours) and "LiteRT runs the model itself" not in capfd.readouterr().err
    assert len(theirs.get_signature_list()) > 1
    for name in theirs.get_signature_list():
        runner = theirs.get_signature_runner(name)
        inputs = {key: floats(*port["shape"]) for key, port in runner.get_input_details().items()}
        assert_agree(ours.get_signature_runner(name)(**inputs), runner(**inputs))


@needs_shared
def test_a_model_with_variables_stays_with_litert(tmp_path, capfd):
    model = SHARED / "new-cases/tflite-variables/model.tflite"
    assert not is_delegated(interpreter(model, tw.litert.delegate(compiled(model, tmp_path))))
    assert "has state" in capfd.readouterr().err


@pytest.mark.parametrize("options", [{"thread": 2}, {"threads": "two"}])
def test_a_bad_option_is_an_error(options):
    with pytest.raises(ValueError, match="option"):
        tw.litert.delegate("model.twp", **options)
