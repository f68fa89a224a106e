"""Nothing in a model file that may change the result is dropped in silence."""

import contextlib

import flatbuffers
import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

import tilewright as tw
from tests.cli.support import as_json, tilewright
from tests.relay_lite import test_caffe as caffe
from tests.relay_lite import tflite_writer as tflite
from tests.relay_lite.support import SHARED, floats, needs_shared
from tests.relay_lite.test_onnx_conformance import DATA, is_in_scope
from tests.relay_lite.test_onnx_operators import CASES, case, write_case
from tests.relay_lite.test_shared_models import model_in
from tests.relay_lite.tflite_cases import LAYERS

FORKED = caffe.HEADER + caffe.layer("Pooling", "pooling_param { kernel_size: 2 pad_type: 1 }")
WARNING = 'Pooling "y": the field "pooling_param.pad_type" is ignored'


@pytest.mark.parametrize(
    "command", ["inspect", "run --input in.npz", "check", "bench --runs 1", "tune --trials 1 --db r.db"]
)
def test_every_command_warns(command, tmp_path):
    np.savez(tmp_path / "in.npz", x=caffe.X)
    done = tilewright(*command.split(), caffe.save(tmp_path, FORKED), "--target", "cpu", cwd=tmp_path)
    assert done.stderr.count(WARNING) == 1


def test_the_report_and_the_package_keep_the_warning(tmp_path, caplog):
    model, package = caffe.save(tmp_path, FORKED), tmp_path / "model.twp"
    assert WARNING in as_json("check", model, "--target", "cpu")["targets"][0]["notes"][0]
    assert WARNING in tilewright("compile", model, "--target", "cpu", "-o", package).stderr
    assert WARNING in tilewright("bench", package, "--runs", 1).stderr
    graph = tw.load(model)
    assert WARNING in caplog.text
    assert tw.check(graph, "cpu").notes == graph.notes == tw.Package.load(package).notes


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (caffe.layer("ReLU", "relu_param { cap: 6 }"), ['ReLU "y": the field "relu_param.cap"']),
        (caffe.layer("ReLU", "relu_param: < inner { a: 1 } >"), ['the field "relu_param.inner"']),
        (caffe.layer("TanH", "quantization_param { bits: 8 }"), ['the field "quantization_param.bits"']),
        (caffe.layer("TanH", "bottom_scale: [1, 2] # relu_param { a: 1 }\n"), ['the field "bottom_scale"']),
        (
            'layers { name: "y" type: RELU bottom: "x" top: "y" relu_param { cap: 6 } }',
            ['ReLU "y": the field'],
        ),
        (caffe.layer("TanH") + "layr { }", ['the network: the field "layr"']),
        (
            caffe.layer("ReLU", "relu_param { cap: 6 }", name="a")
            + caffe.layer("TanH", bottoms="a", name="b")
            + caffe.layer("ReLU", "relu_param { cap: 1 }", "b"),
            ['ReLU "a", "y": the field'],
        ),
        (
            'name: "net" force_backward: true '
            + caffe.layer("ReLU", "relu_param { cap: 6 } include { phase: TRAIN }", name="a")
            + caffe.layer(
                "PReLU",
                "param { lr_mult: 1 } loss_weight: 0 tanh_param { engine: CUDNN } "
                "prelu_param { channel_shared: false filler { type: 'constant' value: 1 } }",
            ),
            [],
        ),
    ],
)
def test_caffe_fields(text, named, tmp_path):
    notes = tw.load(caffe.save(tmp_path, caffe.HEADER + text, [floats(4)])).notes
    assert len(notes) == len(named)
    assert all(words in note for words, note in zip(named, notes, strict=True))


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        (case("Relu<alpha=0.5>", (3,)), 'Relu "y": the attribute "alpha"'),
        (case("Clip<max=0.5>", (3,), opset=13), 'the attribute "max"'),
        (case("Softmax", (3,), (3,)), "input 1"),
        (case('MaxPool<kernel_shape=[2], pads=[1, 1], auto_pad="VALID">', (1, 1, 4)), '"pads"'),
    ],
)
def test_onnx_attributes(parts, words, tmp_path):
    [note] = tw.load(write_case(tmp_path, *parts)[0]).notes
    assert words in note


class LaterOptions:
    """Stands for a table of options with a field at `position` that no release of the format has yet."""

    def __init__(self, position):
        self.position = position

    def Pack(self, builder: flatbuffers.Builder):
        builder.StartObject(self.position + 1)
        builder.PrependInt32Slot(self.position, 7, 0)
        return builder.EndObject()


@pytest.mark.parametrize(("name", "table", "position"), [("GELU", "Gelu", 1), ("EXP", "Exp", 0)])
def test_tflite_options(name, table, position, tmp_path):
    def edit(model):
        operator = model.subgraphs[0].operators[0]
        operator.builtinOptions = LaterOptions(position)
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")

    tflite.write_model(tmp_path / "model.tflite", [tflite.layer(name, [tflite.real(3)])], edit=edit)
    [note] = tw.load(tmp_path / "model.tflite").notes
    assert f'{name} "t:1": field {position} of the options' in note


def test_what_is_honoured_gets_no_note(tmp_path):
    for parts in CASES:
        assert tw.load(write_case(tmp_path, *parts)[0]).notes == []
    for layer in LAYERS:
        inputs = tflite.write_model(tmp_path / "model.tflite", [layer])
        assert tw.load(tmp_path / "model.tflite", inputs=inputs).notes == []


@needs_shared
@pytest.mark.parametrize("folder", sorted(SHARED.glob("models/*/")), ids=lambda folder: folder.name)
def test_public_models_get_no_note(folder):
    assert tw.load(model_in(folder), inputs=dict(np.load(folder / "inputs.npz"))).notes == []


def test_onnx_attributes_at_their_defaults_get_no_note():
    loaded, notes = 0, []
    for path in DATA.glob("node/*/model.onnx"):
        model = onnx.load(path)
        if len(model.graph.node) > 1 or model.graph.node[0].domain or not is_in_scope(path.parent):
            continue
        (node,), version = model.graph.node, model.opset_import[0].version
        for name, attribute in onnx.defs.get_schema(node.op_type, version).attributes.items():
            if attribute.default_value.name and name not in [each.name for each in node.attribute]:
                node.attribute.append(attribute.default_value)
        with contextlib.suppress(tw.InputError):
            notes += tw.load(model.SerializeToString()).notes
            loaded += 1
    assert loaded > 900
    assert notes == []
