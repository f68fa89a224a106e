"""Small ONNX models in text, and their comparison with ONNX Runtime at several sizes."""

import onnx
from onnx import numpy_helper

import tilewright as tw
from tests.relay_lite.support import FULL, assert_agree, run_onnxruntime

TARGETS = ["cpu", "opencl", *(["reference", "intel_gen9", "mali", "adreno"] if FULL else [])]


def model_of(text, opset=22, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> graph {text}')
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model.SerializeToString()


def on_reference(package):
    return [kernel.ops for kernel in package.kernels if kernel.target == "reference"]


def assert_follows_onnx_runtime(model, shapes, runs, target="cpu"):
    """One package, all of kernels, takes each of the runs' inputs."""
    package = tw.compile(tw.load(model, shapes=shapes), target)
    assert target == "reference" or on_reference(package) == []
    session = tw.Session(package)
    for inputs in runs:
        assert_agree(session.run(inputs), run_onnxruntime(model, inputs))
    return package
