"""Models as their exporters write them, against ONNX Runtime."""

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from tests.relay_lite.support import assert_agree, run, run_onnxruntime, slow

pytestmark = [slow, pytest.mark.parametrize("target", ["reference", "cpu", "opencl"])]


def test_minilm(target):
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.random.default_rng(0).integers(1000, 30000, (2, 24))
    mask = (np.arange(24) < [[24], [15]]).astype(np.int64)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    assert_agree(run(model, inputs, target), run_onnxruntime(model, inputs))
