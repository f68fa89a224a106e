"""Models as their exporters write them, against ONNX Runtime."""

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from tests.relay_lite.support import assert_agree, kernels, run, run_onnxruntime, slow

pytestmark = [slow, pytest.mark.parametrize("target", ["reference", "cpu", "opencl"])]


def test_minilm(target):
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.random.default_rng(0).integers(1000, 30000, (2, 24))
    mask = (np.arange(24) < [[24], [15]]).astype(np.int64)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    assert_agree(run(model, inputs, target), run_onnxruntime(model, inputs))


@pytest.mark.filterwarnings("ignore")
def test_ssdlite_with_suppression_inside(target, tmp_path):
    torchvision = pytest.importorskip("torchvision", reason="needs torchvision to export the model")
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    detector = torchvision.models.detection.ssdlite320_mobilenet_v3_large(
        weights_backbone=None, num_classes=6, score_thresh=0.2, detections_per_img=20
    )
    # Without statistics of their own, seeded layers give every box the same score.
    for module in detector.modules():
        module.momentum = 1.0
    with torch.no_grad():
        detector.head(list(detector.backbone(torch.rand(4, 3, 320, 320) * 2 - 1).values()))
    image = torch.rand(3, 240, 300)
    model = tmp_path / "model.onnx"
    torch.onnx.export(
        detector.eval(), ([image],), model, opset_version=11, dynamo=False, input_names=["image"]
    )
    inputs = {"image": image.numpy()}
    assert_agree(run(model, inputs, target), run_onnxruntime(model, inputs))
    on_reference = [kernel for kernel in kernels(model, inputs, target) if kernel["target"] == "reference"]
    assert target == "reference" or not any("Conv" in kernel["ops"] for kernel in on_reference)
