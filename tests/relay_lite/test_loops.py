"""Loops that stand in the plan, and the operators that need kernels of their own kind."""

import numpy as np
import pytest

import tilewright as tw
from tests.relay_lite.support import assert_agree, floats
from tests.relay_lite.varying_support import TARGETS, assert_follows_onnx_runtime, model_of, on_reference

LSTM = model_of(
    """(float[t, b, 6] x, int32[b] lengths) => (y, last) {
        y, last = LSTM <hidden_size = 5, direction = "bidirectional"> (x, w, r, , lengths)
    }""",
    w=floats(2, 20, 6) / 2,
    r=floats(2, 20, 5) / 2,
)


@pytest.mark.parametrize("target", TARGETS)
def test_a_recurrent_layer_takes_any_length(target):
    runs = [
        {"x": floats(t, b, 6), "lengths": np.int32([t, t // 2, 1][:b])} for t, b in [(1, 1), (30, 3), (7, 2)]
    ]
    assert_follows_onnx_runtime(LSTM, {"x": ((1, 30), (1, 3), 6)}, runs, target)


def test_a_package_does_not_grow_with_the_steps(tmp_path):
    sizes = []
    for steps in 20, 2000:
        tw.compile(tw.load(LSTM, shapes={"x": (steps, 1, 6)}), "cpu").save(tmp_path / "package")
        sizes.append((tmp_path / "package").stat().st_size)
    assert sizes[1] < 1.2 * sizes[0]


def test_a_counter_among_the_carried_values_decides_the_trips():
    model = model_of(
        """(float[n, 3] x) => (total, sums, last)
        <int64 zero = {0}, int64 two = {2}, float[3] start = {0, 0, 0}> {
            shape = Shape(x)
            n = Gather(shape, zero)
            go = Less(zero, n)
            last, total, sums = Loop(, go, zero, start) <body =
                body (int64 trip, bool on, int64 i, float[3] sum)
                => (bool more, int64 j, float[3] next, float[3] kept) {
                row = Gather(x, i)
                next = Add(sum, row)
                kept = Identity(next)
                j = Add(i, two)
                more = Less(j, n)
            }>
        }"""
    )
    package = assert_follows_onnx_runtime(
        model, {"x": ((1, 9), 3)}, [{"x": floats(n, 3)} for n in range(1, 10)]
    )
    assert package.outputs[1] == ("sums", ((1, 5), 3), "float32")


@pytest.mark.parametrize("target", TARGETS)
def test_the_data_may_end_a_loop(target):
    model = model_of(
        """(float[2] x) => (y) <int64 most = {10}, bool go = {1}, float limit = {100}> {
            end, all = Loop(most, go, x) <body = body (int64 trip, bool on, float[2] now)
                => (bool more, float[2] next, float[2] kept) {
                next = Add(now, now)
                kept = Neg(now)
                top = ReduceMax <keepdims = 0> (next)
                more = Less(top, limit)
            }>
            y = Mul(all, end)
        }"""
    )
    assert_follows_onnx_runtime(
        model,
        {},
        [{"x": np.float32([1, top])} for top in (1, 200, -1, 7)] + [{"x": np.float32([0, 0])}],
        target,
    )


@pytest.mark.parametrize("target", TARGETS)
def test_top_k_running_sums_and_scatters_are_kernels(target):
    model = model_of(
        """(float[2, n] x, int64[3, 1] rows) => (best, places, sums, spread)
        <int64[1] k = {5}, int64 one = {1}> {
            best, places = TopK(x, k)
            sums = CumSum <reverse = 1> (x, one)
            marked = ScatterElements <axis = 1, reduction = "add"> (x, places, best)
            twice = Concat <axis = 0> (x, marked)
            three = Gather(twice, picks)
            spread = ScatterND <reduction = "add"> (twice, rows, three)
        }""",
        picks=np.int64([3, 0, 2]),
    )
    runs = [{"x": np.round(4 * floats(2, n)), "rows": np.int64([[1], [-1], [1]])} for n in (5, 5000, 333)]
    assert_follows_onnx_runtime(model, {"x": (2, (5, 5000))}, runs, target)


NOISE = model_of(
    """(float[n] x, float[1, 3] logits) => (normal, uniform, flips, classes) <float share = {0.25}> {
        normal = RandomNormalLike <mean = 1.0, scale = 2.0> (x)
        uniform = RandomUniformLike <low = -1.0, high = 3.0> (x)
        odds = Add(x, share)
        flips = Bernoulli(odds)
        classes = Multinomial <sample_size = 20000> (logits)
    }"""
)


@pytest.mark.parametrize("target", TARGETS)
def test_random_numbers_are_seeded_and_well_spread(target):
    graph = tw.load(NOISE, shapes={"x": ((1, 40_000),)})
    inputs = {"x": np.zeros(40_000, np.float32), "logits": np.log(np.float32([[0.1, 0.6, 0.3]]))}
    package = tw.compile(graph, target)
    assert target == "reference" or on_reference(package) == []
    session = tw.Session(package, seed=5)
    first, second = session.run(inputs), session.run(inputs)
    assert (first["normal"].mean(), first["normal"].std()) == pytest.approx((1, 2), abs=0.04)
    np.testing.assert_allclose(np.histogram(first["uniform"], 4, (-1, 3))[0], 10_000, rtol=0.04)
    assert first["flips"].mean() == pytest.approx(0.25, abs=0.01)
    np.testing.assert_allclose(np.bincount(first["classes"][0]) / 20_000, [0.1, 0.6, 0.3], atol=0.015)
    rows = [
        first["uniform"],
        first["normal"],
        second["uniform"],
        np.roll(first["uniform"], 1),
        tw.Session(package).run(inputs)["uniform"],
    ]
    assert np.abs(np.corrcoef(rows) - np.eye(5)).max() < 0.02
    session.reset()
    assert_agree(session.run(inputs), first, error=0)
    expected = tw.Session(tw.compile(graph, "reference"), seed=5).run(inputs)
    assert_agree({"normal": first["normal"]}, {"normal": expected["normal"]})


def test_each_trip_draws_anew():
    model = model_of(
        """() => (all) <int64 most = {50}> {
            all = Loop(most, ) <body = body (int64 trip, bool on) => (bool more, float[1] drawn) {
                more = Identity(on)
                drawn = RandomUniform <shape = [1]> ()
            }>
        }"""
    )
    graph = tw.load(model)
    assert len(np.unique(tw.Session(tw.compile(graph, "cpu")).run()["all"])) == 50
    assert tw.check(graph, "cpu").passed
