"""A user's operator with no schedule gets the libraries' own, and is right whatever form it is taken for."""

import os
import random

import numpy as np
import pytest

import tilewright as tw
from bench import own_operators
from tests.python.te_cases import normal
from tilewright import ops, te

FULL = "TILEWRIGHT_FULL" in os.environ
PAIRS = {
    "matmul": lambda: own_operators.matmul(40, 48, 64),
    "convolution": lambda: own_operators.convolution(32, 16),
    "depthwise": lambda: own_operators.depthwise(32, 12),
    "softmax": lambda: own_operators.softmax(12, 50),
}
PROFILES = {"mali": "mali-g610", "adreno": "adreno-730", "intel_gen9": "intel-gen9-24eu"}


def choices(graph, target):
    options = {"simulate": PROFILES[target]} if target in PROFILES else {}
    return [
        (each.target, each.schedule, each.config) for each in tw.compile(graph, target, **options).kernels
    ]


@pytest.mark.parametrize("target", ["cpu", "opencl", *PROFILES])
@pytest.mark.parametrize("name", PAIRS)
def test_it_gets_the_schedule_and_config_of_the_built_in_one(name, target):
    graphs = PAIRS[name]().graphs()
    own = choices(graphs["own"], target)
    assert own == choices(graphs["built-in"], target)
    assert name == "softmax" or target in [library for library, _, _ in own]


@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize("name", PAIRS)
def test_it_gives_what_the_built_in_one_does(name, target):
    pair = PAIRS[name]()
    graphs, inputs = pair.graphs(), {"x": pair.arrays()[0]}
    expected = tw.Session(tw.compile(graphs["built-in"], "reference")).run(inputs)["y"]
    found = tw.Session(tw.compile(graphs["own"], target)).run(inputs)["y"]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


def test_it_takes_part_in_layouts_and_fusion():
    def network(convolve):
        builder = tw.GraphBuilder()
        x = ops.conv(builder.input("x", (1, 3, 16, 16)), builder.constant(normal(32, 3, 1, 1)))
        x = ops.relu(convolve(x, builder.constant(normal(32, 32, 3, 3))) + x)
        builder.output("y", ops.max_pool(x, [2, 2], strides=[2, 2]))
        return builder.finish()

    pair = PAIRS["convolution"]()
    assert choices(network(pair.own), "adreno") == choices(network(pair.built_in), "adreno")
    assert tw.check(network(pair.own), "adreno")


def random_operator(seed):
    """Something like a convolution, a product, a pool or a norm, with its axes in any order, and at times
    with a twist that no library's form has."""
    draw = random.Random(seed)

    def shuffled(names):
        return draw.sample(names, len(names))

    spatial = draw.choice(["", "", "y", "yx", "yx"])
    kind = draw.choice(["product", "product", "product", "depthwise", "pool", "norm"])
    square = draw.random() < 0.3
    size = {"n": draw.choice([1, 1, 2, 5]), "m": draw.choice([1, 4, 9, 16]), "k": draw.choice([1, 3, 8, 12])}
    groups = draw.choice([1, 1, 2]) if kind == "product" and size["m"] % 2 == 0 else 1
    extents = {"n": size["n"], "c": size["k"] * groups if kind == "product" else size["m"]}
    slides = {}
    for axis in spatial:
        taps, stride, dilation = (
            (3, 1, 1) if square else (draw.randint(1, 3), draw.randint(1, 2), draw.randint(1, 2))
        )
        pad, size[axis], size["t" + axis] = draw.choice([0, 1, 1, 2]), draw.randint(1, 7), taps
        reach = (size[axis] - 1) * stride + (taps - 1) * dilation + 1
        extents[axis] = max(1, reach - pad - draw.randint(-1, pad))
        slides[axis] = stride, dilation, pad
    taps = ["t" + axis for axis in spatial]
    reduced = (["k"] if kind == "product" or not taps else []) + taps
    data_axes, output_axes = shuffled(["n", "c", *spatial]), shuffled(["n", "m", *spatial])
    weight_axes = shuffled(["m", *reduced] + (["n"] if draw.random() < 0.15 else []))
    x = te.placeholder([extents[axis] for axis in data_axes], name="x")
    w = te.placeholder([size[axis] for axis in weight_axes], name="w")
    over = {axis: te.reduce_axis(size[axis]) for axis in shuffled(reduced)}
    twist = draw.choice(
        [None] * 6 + ["flip", "fill", "clamp", "causal", "mirror", "square", "narrow", "shift"]
    )
    swaps, activates = draw.random() < 0.5, draw.random() < 0.4
    combine = draw.choice([te.max, te.min, te.sum]) if kind == "pool" else te.sum

    def element(*indices):
        at = dict(zip(output_axes, indices, strict=True)) | over
        channel = at["m"] // (size["m"] // groups) * size["k"] + at["k"] if kind == "product" else at["m"]
        place, inside = (
            {"n": at["n"], "c": extents["c"] - 1 - channel if twist == "mirror" else channel},
            at["n"] >= 0,
        )
        for axis, (stride, dilation, pad) in slides.items():
            index = at[axis] * stride + at["t" + axis] * dilation - pad
            place[axis] = te.clip(index, 0, extents[axis] - 1) if twist == "clamp" else index
            inside = inside & (place[axis] >= (twist == "narrow")) & (place[axis] < extents[axis])
        if twist == "causal":
            inside = inside & (at[reduced[0]] <= at["m"])
        fill = 0.5 if twist == "fill" else {te.max: -np.inf, te.min: np.inf, te.sum: 0}[combine]
        value = te.select(inside, x[tuple(place[axis] for axis in data_axes)], fill)
        value = value * value if twist == "square" else value + 1 if twist == "shift" else value
        weight = w[tuple(size[axis] - 1 - at[axis] if twist == "flip" else at[axis] for axis in weight_axes)]
        term = value if kind == "pool" else weight * value if swaps else value * weight
        total = combine(term, list(over.values()))
        if kind == "norm":
            return total / te.sqrt(te.sum(value * value + 1, list(over.values())))
        return te.maximum(total, -1) * 2 if activates or kind == "pool" else total

    y = te.compute([size[axis] for axis in output_axes], element, name="y")
    builder = tw.GraphBuilder()
    weights = builder.constant(normal(*w.shape)) if draw.random() < 0.7 else builder.input("w", w.shape)
    result = te.Operator("Drawn", [x, w], y)(builder.input("x", x.shape), weights)
    builder.output("y", ops.minimum(result, 100))
    return builder.finish()


@pytest.mark.parametrize("seed", range(400 if FULL else 20))
def test_a_drawn_operator_agrees_with_the_reference(seed):
    report = tw.check(random_operator(seed), ["cpu", "opencl", "cpu", "adreno", "cpu", "mali"][seed % 6])
    assert report, report.problems
