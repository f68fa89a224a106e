"""Public models give the outputs that their formats' own runtimes gave."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.relay_lite.support import (
    FULL,
    SHARED,
    assert_agree,
    kernels,
    needs_shared,
    run,
    run_onnxruntime,
    slow,
    tilewright,
)

pytestmark = needs_shared

MODELS = sorted(path.name for path in SHARED.glob("models/*/"))
CASES = sorted(path.name for path in SHARED.glob("cases/*/"))
GPU_TARGETS = ["opencl", "intel_gen9", "mali", "adreno"]
# One small model of each kind is compiled in every run.
QUICK = {"mnist-opset1", "mtcnn-pnet", "resnet8-int8", "silero-vad"}
# These cast floats to integers. The quantised TFLite models match exactly.
STEPS = {"espcn-fp16-cast-uint8": 1, "yolox-nano-nms": 1}
HEAVY = ("conv", "matmul", "gemm", "fully_connected", "innerproduct", "lstm")


def model_in(folder):
    return next(path for path in folder.glob("model.*") if path.suffix != ".caffemodel")


def pairs_in(folder):
    for inputs in sorted(folder.glob("inputs*.npz")):
        yield dict(np.load(inputs)), dict(np.load(folder / inputs.name.replace("inputs", "expected")))


def without_saturation(model, inputs):
    """ONNX Runtime's outputs with the weights stored as uint8, which is the same network.

    Without VNNI, its uint8-by-int8 kernels saturate pairs of products at 16 bits. The expected outputs of
    shufflenet-v2-int8 have that fault: their first convolution is up to 19 steps from ONNX's own evaluator.
    """
    proto = onnx.load(model)
    for tensor in proto.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8:
            shifted = numpy_helper.to_array(tensor).astype(np.int16) + 128
            tensor.CopyFrom(numpy_helper.from_array(shifted.astype(np.uint8), tensor.name))
    return run_onnxruntime(proto.SerializeToString(), inputs)


def model_runs():
    for name in MODELS:
        yield name, "reference"
        yield pytest.param(name, "cpu", marks=[] if name in QUICK else slow)
        yield from ((name, target) for target in GPU_TARGETS if FULL)


@pytest.mark.parametrize(("name", "target"), list(model_runs()))
def test_model(name, target, tmp_path):
    folder = SHARED / "models" / name
    package = tmp_path / "model.twp"
    tilewright(
        "compile", model_in(folder), "--input", folder / "inputs.npz", "--target", target, "-o", package
    )
    for inputs, expected in pairs_in(folder):
        if name == "shufflenet-v2-int8":
            assert_agree(
                run(package, inputs, "auto"), without_saturation(model_in(folder), inputs), error=0.05
            )
        else:
            assert_agree(run(package, inputs, "auto"), expected, STEPS.get(name, 0))
    if target != "reference":
        on_reference = [
            str(kernel["ops"]).lower()
            for kernel in kernels(package, {}, "auto")
            if kernel["target"] == "reference"
        ]
        assert not [ops for ops in on_reference if any(word in ops for word in HEAVY)]


@pytest.mark.parametrize("name", CASES)
def test_case_on_the_reference(name):
    for inputs, expected in pairs_in(SHARED / "cases" / name):
        outputs = run(SHARED / "cases" / name / "model.onnx", inputs)
        assert_agree(outputs, expected)
        for key, wanted in expected.items():
            np.testing.assert_allclose(outputs[key], wanted, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "tensor", "shape"),
    [
        ("mtcnn-pnet", "conv1", (1, 10, 43, 37)),
        ("mnist-opset1", "Pooling66_Output_0", (1, 8, 14, 14)),
        ("resnet8-int8", "model/average_pooling2d/AvgPool", (1, 1, 1, 64)),
    ],
)
def test_outputs_cuts_a_model(name, tensor, shape):
    folder = SHARED / "models" / name
    inputs, expected = next(pairs_in(folder))
    outputs = run(model_in(folder), inputs, "reference", "--outputs", ",".join([tensor, *expected]))
    assert outputs.pop(tensor).shape == shape
    assert_agree(outputs, expected)
