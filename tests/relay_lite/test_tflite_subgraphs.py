"""TFLite's signatures, loops, branches and composites, against LiteRT."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import tilewright as tw
from tests.cli.support import tilewright
from tests.relay_lite.support import TARGETS, RefusedError, assert_agree, floats, run
from tests.relay_lite.test_tflite import run_tflite
from tests.relay_lite.tflite_writer import Tensor, ints, layer, number, options, real, result, write_model


def write_signatures(path, names):
    """The first negates its input, and the second takes its tanh."""

    def edit(model):
        model.signatureDefs = [schema.SignatureDefT() for _ in names]
        for index, signature in enumerate(model.signatureDefs):
            signature.signatureKey, signature.subgraphIndex = names[index], index

    return write_model(path, [layer("NEG", [real(3)])], [layer("TANH", [real(3)])], edit=edit)


def test_the_entry_chooses_a_signature(tmp_path):
    model, x = tmp_path / "model.tflite", floats(3)
    inputs = write_signatures(model, ["decode", "encode"])
    assert_agree(run(model, inputs, "cpu", "--entry", "encode"), {"t:1": np.tanh(x)})
    assert_agree(run(model, inputs, "cpu"), {"t:1": -x})
    assert '"decode", "encode", the default is "decode": --entry' in tilewright("inspect", model).stderr
    assert "--entry" not in tilewright("inspect", model, "--entry", "decode").stderr
    with pytest.raises(RefusedError, match='no entry point "other"; it names "decode", "encode"'):
        run(model, inputs, "cpu", "--entry", "other")
    write_signatures(model, ["train", "serving_default"])
    assert_agree(run(model, inputs, "cpu"), {"t:1": np.tanh(x)})


def test_a_package_knows_its_entry(tmp_path):
    inputs = write_signatures(tmp_path / "model.tflite", ["decode", "encode"])
    package = tw.compile(tw.load(tmp_path / "model.tflite", entry="encode"), "cpu")
    assert_agree(tw.Session(package).run(inputs, entry="encode"), {"t:1": np.tanh(floats(3))})
    with pytest.raises(tw.InputError, match='no entry point "decode": the model holds "encode"'):
        tw.Session(package).run(inputs, entry="decode")
    package.save(tmp_path / "model.twp")
    assert_agree(
        run(tmp_path / "model.twp", inputs, "auto", "--entry", "encode"), {"t:1": np.tanh(floats(3))}
    )
    with pytest.raises(RefusedError, match='no entry point "decode"'):
        run(tmp_path / "model.twp", inputs, "auto", "--entry", "decode")


def scalar(value):
    return Tensor(np.array(value, np.float32))


def doubling(start):
    """Doubles a scalar until it reaches 20, and adds that to the model's last input."""
    doubled = result()
    return [
        [
            layer("WHILE", [start], options("While", condSubgraphIndex=1, bodySubgraphIndex=2), doubled),
            layer("ADD", [doubled, real(3)], options("Add")),
        ],
        [layer("LESS", [scalar(0), number(20)], None, result(bool))],
        [layer("MUL", [scalar(0), number(2)], options("Mul"))],
    ]


def branches(taken):
    settings = options("If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    condition = Tensor(np.array([taken]))
    return [
        [layer("IF", [condition, real(3)], settings)],
        [layer("NEG", [real(3)])],
        [layer("EXP", [real(3)])],
    ]


def composite():
    settings = options(
        "StableHLOComposite", name="odml.mine", decompositionSubgraphIndex=1, compositeAttributes=[0]
    )
    return [
        [layer("STABLEHLO_COMPOSITE", [real(3), real(3, seed=1)], settings)],
        [layer("SUB", [real(3), real(3)], options("Sub"))],
    ]


MODELS = {
    "a known number of trips": doubling(number(3)),
    "trips that the data decides": doubling(scalar(1.5)),
    "no trip": doubling(scalar(30)),
    "a branch that is taken": branches(True),
    "a branch that is not": branches(False),
    "a composite": composite(),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", MODELS)
def test_subgraphs(name, target, tmp_path):
    inputs = write_model(tmp_path / "model.tflite", *MODELS[name])
    assert_agree(
        run(tmp_path / "model.tflite", inputs, target), run_tflite(tmp_path / "model.tflite", inputs)
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("role", ["input", "constant"])
@pytest.mark.parametrize("starts", [[0, 2, 1], [5, 9, -3]])
def test_dynamic_update_slice(starts, role, target, tmp_path):
    operands = [real(2, 6, 4), real(2, 3, 1, seed=1), ints(starts, role)]
    inputs = write_model(tmp_path / "model.tflite", [layer("DYNAMIC_UPDATE_SLICE", operands)])
    assert_agree(
        run(tmp_path / "model.tflite", inputs, target), run_tflite(tmp_path / "model.tflite", inputs)
    )
