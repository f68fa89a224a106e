"""A slice of the generated graphs. `python -m tests.generated.sweep` runs any number."""

import onnx
import pytest

from tests.generated.graphs import generate
from tests.generated.sketch import model_of
from tests.generated.sweep import PEER, TARGETS, problem_with
from tests.relay_lite.support import FULL

# By default each target takes every other level.
PAIRS = [(t, level) for level in range(4) for t in TARGETS if FULL or (TARGETS.index(t) + level) % 2 == 1]


def test_a_seed_always_gives_the_same_valid_model():
    model = model_of([generate(seed) for seed in range(20)])[0]
    onnx.checker.check_model(model, full_check=True)
    assert model == model_of([generate(seed) for seed in range(20)])[0]


def test_the_reference_agrees_with_onnx_runtime():
    assert problem_with(range(1000 if FULL else 150), PEER, 0) == ""


@pytest.mark.parametrize(("target", "level"), PAIRS)
def test_a_target_agrees_with_the_reference(target, level):
    first = 100 * PAIRS.index((target, level))
    assert problem_with(range(first, first + (10 if FULL else 1)), target, level) == ""
