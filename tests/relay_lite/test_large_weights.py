"""Weights that are larger than a device's largest buffer."""

import json

import numpy as np
import pytest

from tests.cli.support import as_json, require_opencl, tilewright
from tests.relay_lite.support import floats, slow
from tests.relay_lite.varying_support import model_of

TIED = """(int64[1, n] ids) => (logits) {
    rows = Gather(table, ids)
    squashed = Tanh(rows)
    columns = Transpose(table)
    logits = MatMul(squashed, columns)
}"""


@pytest.fixture
def small_buffers(tmp_path):
    require_opencl()
    (device, *_) = as_json("devices")["devices"]
    (tmp_path / "device.json").write_text(json.dumps(device | {"max_alloc": 100_000}))
    return ["--simulate", tmp_path / "device.json", "--target", "opencl"]


@pytest.mark.parametrize("quantize", [pytest.param([], marks=slow), ["--quantize", "w8"]])
def test_a_table_that_also_gives_the_logits(small_buffers, quantize, tmp_path):
    (model := tmp_path / "tied.onnx").write_bytes(model_of(TIED, table=floats(2000, 64) / 8))
    np.savez(tmp_path / "in.npz", ids=np.array([[0, 255, 256, 1407, 1408, 1999, -1, -2000]]))
    flags = [model, "--shape", "ids=1x1..8", *small_buffers, *quantize]
    (report,) = as_json("check", *flags, "--input", tmp_path / "in.npz", cwd=tmp_path)["targets"]
    assert report["reference_steps"] == 0
    tilewright("compile", *flags, "-o", package := tmp_path / "tied.twp")
    assert as_json("inspect", package)["weight_bytes"] < 1.2 * 2000 * 64 * (1.1 if quantize else 4)
    np.savez(tmp_path / "in.npz", ids=np.array([[2000]]))
    assert "out of range" in tilewright("run", package, "--input", tmp_path / "in.npz", status=2).stderr


def test_a_convolution(small_buffers, tmp_path):
    text = "(float[1, 16, 4, 4] x) => (y) { y = Conv(x, w) }"
    (model := tmp_path / "conv.onnx").write_bytes(model_of(text, w=floats(700, 16, 2, 2)))

    assert as_json("check", model, *small_buffers, cwd=tmp_path)["targets"][0]["reference_steps"] == 0
