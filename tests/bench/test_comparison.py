import json
import subprocess
import sys

import numpy as np
import pytest

from bench.accuracy import DETECTIONS, FP32_TOLERANCE, QUANTISED_TOLERANCE, error_of
from bench.contenders import Contender, Row, race
from bench.results import MAIN_PEER, UNTUNED, Outcome, summarise
from bench.work import Kind
from bench.works import PUBLIC_MODELS, float_version, make_work

needs_models = pytest.mark.skipif(not PUBLIC_MODELS.is_dir(), reason=f"{PUBLIC_MODELS} is missing")


@pytest.mark.parametrize("outputs", [{"y": [1, 2.001]}, {"y": [1, np.nan]}, {"y": [[1, 2]]}, {"z": [1, 2]}])
def test_wrong_outputs_are_caught_behind_a_right_one(outputs):
    expected = {"x": np.ones(2), "y": np.array([1.0, 2.0])}
    arrays = {"x": np.ones(2)} | {name: np.array(values, float) for name, values in outputs.items()}
    assert error_of(expected, expected) == 0
    assert error_of(arrays, expected) > FP32_TOLERANCE


def test_detections_may_change_places_but_not_classes():
    def detections(order, classes):
        arrays = (np.arange(16.0).reshape(4, 4), np.array(classes, float), np.full(4, 0.5))
        return {name: array[None, order] for name, array in zip(DETECTIONS, arrays, strict=False)}

    expected = detections([0, 1, 2, 3], [5, 6, 7, 8])
    assert error_of(detections([1, 0, 3, 2], [5, 6, 7, 8]), expected) == 0
    assert error_of(detections([0, 1, 2, 3], [5, 9, 7, 8]), expected) > QUANTISED_TOLERANCE


def test_race_interleaves_and_outlasts_a_failing_contender():
    order = []

    def contender(name, ms):
        def time_round(seconds):
            order.append(name)
            if ms is None:
                raise RuntimeError("it crashed")
            return ms

        return Contender(Row(name, 0, True), time_round)

    ours, broken, peer = contender("ours", 2.0), contender("broken", None), contender("peer", 6.0)
    assert race([ours, broken, peer], rounds=2, seconds=1) == {"broken": "it crashed"}
    assert order == ["ours", "broken", "peer", "ours", "peer"]
    assert ours.row.speeds_against(peer.row) == [3.0, 3.0]


def test_a_wrong_answer_stays_out_of_the_geometric_mean():
    def outcome(peer_ms, correct=True):
        peer = Row("peer", 0, True, rounds_ms=[peer_ms])
        return Outcome(Kind.FLOAT, [Row(UNTUNED, 0, correct, rounds_ms=[1.0]), peer], {MAIN_PEER: peer})

    [line] = summarise({"a": outcome(2.0), "b": outcome(8.0), "wrong": outcome(100.0, correct=False)})
    assert line["geometric_mean"] == pytest.approx(4)
    assert list(line["speeds"]) == ["a", "b"]


@needs_models
@pytest.mark.parametrize(
    ("name", "output"), [("shufflenet-v2-int8", "output"), ("ssd-mobilenet-v1-uint8", DETECTIONS[1])]
)
def test_float_version_sees_what_the_quantised_model_sees(name, output, tmp_path):
    work = make_work(name, tmp_path)
    quantised, real = work.expected(), float_version(work, tmp_path).expected()
    if output in DETECTIONS:
        assert real[output][0, 0] == quantised[output][0, 0]
        assert np.abs(real[DETECTIONS[0]] - quantised[DETECTIONS[0]])[0, 0].max() < 0.05
    else:
        assert np.corrcoef(*real.values(), quantised[output])[0, 1] > 0.95


@needs_models
def test_comparison_of_a_quantised_model(tmp_path):
    flags = ["--models", "resnet8-int8", "--peers", "litert", "--rounds", "1", "--seconds", "0.01"]
    subprocess.run(
        [sys.executable, "-m", "bench.models", *flags, "--json", tmp_path / "out.json"], check=True
    )
    results = json.loads((tmp_path / "out.json").read_text())
    rows = results["models"]["resnet8-int8"]["contenders"]
    assert [row["correct"] and row["share_of_peak"] > 0 for row in rows] == [True] * 3
    assert {line["against"] for line in results["summary"]} == {MAIN_PEER, "litert", "its float version"}
