"""The kinds of fault that users of similar products reported, on every target and opt level."""

import numpy as np
import pytest

from tests.relay_lite.support import FULL, SHARED, assert_agree, kernels, needs_shared, run, tilewright

pytestmark = needs_shared

CASES = sorted(SHARED.glob("cases/*/"))
MODELS = [SHARED / "models" / name for name in ["ppocr-cls", "selfie-segmentation-tf2onnx"]]
VENDORS = ["intel_gen9", "mali", "adreno"]


def sweep():
    for folder in CASES + MODELS if FULL else CASES:
        runs = [("cpu", 3), ("opencl", 3)]
        if FULL:
            runs = [(target, level) for target in ["reference", "cpu", "opencl"] for level in range(4)]
            runs += [(target, 3) for target in VENDORS]
        for target, level in runs:
            yield pytest.param(folder, target, level, id=f"{folder.name}-{target}-O{level}")


@pytest.mark.parametrize(("folder", "target", "level"), list(sweep()))
def test_gives_the_expected_outputs_from_generated_kernels(folder, target, level, tmp_path):
    package = tmp_path / "model.twp"
    flags = ["--input", folder / "inputs.npz", "--target", target, f"-O{level}"]
    tilewright("compile", folder / "model.onnx", *flags, "-o", package)
    expected = dict(np.load(folder / "expected.npz"))
    outputs = run(package, dict(np.load(folder / "inputs.npz")), "auto")
    assert_agree(outputs, expected)
    if folder in CASES:
        for name, wanted in expected.items():
            np.testing.assert_allclose(outputs[name], wanted, rtol=1e-3, atol=1e-3)
    if target != "reference" and not folder.name.startswith("nms"):
        assert all(kernel["target"] != "reference" for kernel in kernels(package, {}, "auto"))


@pytest.mark.parametrize("target", ["cpu", "opencl", *VENDORS] if FULL else ["cpu", "opencl"])
@pytest.mark.parametrize("name", ["fp16-sum-overflow", "infinity-constant-sign"])
def test_half_precision_keeps_long_sums_and_infinities(name, target):
    folder = SHARED / "cases" / name
    outputs = run(folder / "model.onnx", dict(np.load(folder / "inputs.npz")), target, "--precision", "fp16")
    assert_agree(outputs, dict(np.load(folder / "expected.npz")), error=2e-2)
