"""The models that the first release got wrong or refused."""

import numpy as np
import pytest

from tests.relay_lite.support import FULL, SHARED, assert_agree, needs_shared, run
from tests.relay_lite.test_shared_models import model_in, pairs_in

pytestmark = needs_shared

FLAGS = {
    "fp16-large-mask": ["--precision", "fp16"],
    "tflite-second-signature": ["--entry", "encode"],
    "winograd-sentinel": ["--winograd", "0"],
}


@pytest.mark.parametrize("target", ["cpu", "opencl", *(["intel_gen9", "mali", "adreno"] if FULL else [])])
@pytest.mark.parametrize("folder", sorted(SHARED.glob("new-cases/*/")), ids=lambda folder: folder.name)
def test_gives_the_expected_outputs(folder, target):
    error = 2e-2 if folder.name == "fp16-large-mask" else 1e-4
    for inputs, expected in pairs_in(folder):
        outputs = run(model_in(folder), inputs, target, *FLAGS.get(folder.name, []))
        assert_agree(outputs, expected, 2 if "int16" in folder.name else 0, error)
        for name, wanted in expected.items():
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(
                    outputs[name], wanted, rtol=max(error, 1e-3), atol=max(error, 1e-3)
                )
