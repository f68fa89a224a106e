"""A slice of the generated graphs. `python -m tests.generated.sweep` runs any number."""

import onnx
import pytest

from tests.generated.graphs import generate
from tests.generated.sketch import model_of
from tests.generated.sweep import PEER, TARGETS, problem_with
from tests.generated.sweep_sizes import disagreement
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


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_roundings_masks_outliers_and_planar_edges(target):
    def first_with(test):
        return next(seed for seed in range(1000) if any(map(test, generate(seed).constants.values())))

    seeds = {
        first_with(lambda array: array.shape == () and array == 41),
        first_with(lambda array: array.shape == () and array < -1e10),
        first_with(lambda array: array.ndim == 1 and array.max() == 1000 and array.dtype.kind == "f"),
        first_with(lambda array: array.shape == (64, 64, 3, 3)),
    }
    assert problem_with(sorted(seeds), target, 3) == ""


def test_the_sweep_reports_a_slow_kernel(tmp_path):
    slow = tmp_path / "tilewright"
    slow.write_text("#!/bin/sh\necho 'note: kernel 0 took 3.5 s to generate' >&2\n")
    slow.chmod(0o755)
    assert problem_with([0], "cpu", 3, slow) == "note: kernel 0 took 3.5 s to generate"


@pytest.mark.parametrize("target", ["reference", *TARGETS])
def test_graphs_with_ranges_and_state_agree_with_onnx_runtime(target):
    count = {"reference": 40, "cpu": 10}.get(target, 1) * (10 if FULL else 1)
    first = 100 * len(target)
    assert disagreement(range(first, first + count), target, 3) == ""
