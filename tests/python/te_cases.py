"""Operators and schedules for the tests of `tilewright.te`. Run as a module, it checks the staged kernels."""

import os
import random

import numpy as np

import tilewright as tw
from examples.new_operator import matmul
from tilewright import te

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, dtype=np.float32)


def convolution():
    """3x3 with padding, stride 2, a bias and ReLU, as three stages."""
    x, w = te.placeholder((5, 13, 18), name="x"), te.placeholder((6, 5, 3, 3), name="w")
    bias = te.placeholder(6, name="bias")
    padded = te.compute(
        (5, 15, 20),
        lambda c, y, z: te.select((y >= 1) & (y <= 13) & (z >= 1) & (z <= 18), x[c, y - 1, z - 1], 0),
        name="padded",
    )
    c, dy, dz = te.reduce_axis(5, "c"), te.reduce_axis(3, "dy"), te.reduce_axis(3, "dz")
    total = te.compute(
        (6, 7, 9),
        lambda m, y, z: te.sum(padded[c, 2 * y + dy, 2 * z + dz] * w[m, c, dy, dz], [c, dy, dz]),
        name="total",
    )
    out = te.compute(total.shape, lambda m, y, z: te.maximum(total[m, y, z] + bias[m], 0), name="out")
    inputs = [normal(*x.shape), normal(*w.shape), normal(6)]
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(inputs[0], [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2)
    )
    expected = np.einsum("cyzab,mcab->myz", windows[:, ::2, ::2], inputs[1]) + inputs[2][:, None, None]
    return te.Operator("Conv", [x, w, bias], out), inputs, np.maximum(expected, 0)


def softmax():
    x = te.placeholder((7, 33), name="x")
    k = te.reduce_axis(33)
    top = te.compute(7, lambda i: te.max(x[i, k], k), name="top")
    powers = te.compute(x.shape, lambda i, j: te.exp(x[i, j] - top[i]), name="powers")
    out = te.compute(x.shape, lambda i, j: powers[i, j] / te.sum(powers[i, k], k), name="out")
    values = normal(7, 33)
    return te.Operator("Softmax", [x], out), [values], np.exp(values) / np.exp(values).sum(1, keepdims=True)


def lookup():
    table, rows = te.placeholder((9, 6), name="table"), te.placeholder(5, "int64", name="rows")
    out = te.compute(
        (5, 6), lambda i, j: te.select((rows[i] >= 0) & (rows[i] < 9), table[rows[i], 5 - j], -1), name="out"
    )
    values, indices = normal(9, 6), np.array([8, -1, 0, 2**40, 3])
    expected = np.where(((indices >= 0) & (indices < 9))[:, None], values[indices % 9, ::-1], -1)
    return te.Operator("Lookup", [table, rows], out), [values, indices], expected


def integers():
    x = te.placeholder((3, 10), "int8", name="x")
    k = te.reduce_axis(10)
    any_low = te.compute(3, lambda i: te.max(x[i, k] < -120, k), name="any_low")
    out = te.compute(
        x.shape,
        lambda i, j: x[i, (j - 3) % 10] // 7 + (j - 4) // 3 + (x[i, j] * 3).astype("int32") + any_low[i],
        name="out",
    )
    values = RANDOM.integers(-100, 128, (3, 10), dtype=np.int8)
    values[1, 4] = -128
    expected = np.roll(values, 3, 1) // 7 + (np.arange(10) - 4) // 3 + values * np.int8(3) + [[0], [1], [0]]
    return te.Operator("Integers", [x], out), [values], expected.astype(np.int32)


def scalar():
    x = te.placeholder((40, 50), name="x")
    i, j = te.reduce_axis(40, "i"), te.reduce_axis(50, "j")
    out = te.compute((), lambda: te.sqrt(te.sum(te.min(abs(x[i, j]), j) * i, i)), name="out")
    values = normal(40, 50)
    return (
        te.Operator("Scalar", [x], out),
        [values],
        np.sqrt(np.abs(values).min(1) @ np.arange(40)).astype(np.float32),
    )


ALGORITHMS = [convolution, softmax, lookup, integers, scalar]


def random_schedule(op, target, seed):
    """Any order of any splits of the convolution's loops, with copies at any of them."""
    draw = random.Random(seed)
    s = te.Schedule(op, target)
    loops = s.loops(op["total"])
    spatial, reducing = [], []
    for position, loop in enumerate(loops):
        factors = [
            draw.randint(2, 4) for _ in range(draw.choice([0, 1, 1, 2] if position < 4 else [0, 0, 1]))
        ]
        (spatial if position < 3 else reducing).extend(s.split(loop, *factors))
    draw.shuffle(spatial)
    vector = spatial.pop()
    order = spatial + reducing
    draw.shuffle(order)
    s.reorder(*order, vector)
    s.vectorize(vector)
    s.bind("block", spatial[0])
    if target != "cpu":
        s.bind("thread", *spatial[1 : draw.randint(2, 3)])
    s.unroll(draw.choice(reducing))
    for tensor in (op[draw.choice(["padded", "x"])], op["w"]):
        outer, inner = sorted(draw.choices(range(len(order)), k=2))
        layout = draw.sample(range(len(tensor.shape)), len(tensor.shape))
        if target != "cpu":
            s.stage(tensor, order[outer], "local", vector=4, order=layout, padding=draw.randint(0, 1))
        if target == "cpu" or draw.random() < 0.5:
            s.stage(tensor, order[max(inner, len(order) - 3 if target != "cpu" else 0)], vector=2)
    return s


def run(op, inputs, target, config=None, **options):
    package = tw.compile(op.graph(config), target, **options)
    assert target == "reference" or "reference" not in [kernel.target for kernel in package.kernels]
    arrays = {tensor.name: x for tensor, x in zip(op.inputs, inputs, strict=True)}
    return tw.Session(package).run(arrays)[op.output.name]


def assert_close(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def check_staged_kernels(seeds):
    a, b = normal(37, 21), normal(21, 70)
    for prefetch in (0, 1, 2):
        config = {"ys": 4, "xs": 8, "prefetch": prefetch}
        assert_close(run(matmul(37, 70, 21), [a, b], "opencl", config), a @ b)
    for seed in seeds:
        op, inputs, expected = convolution()
        op.register(random_schedule(op, "opencl", seed))
        assert_close(run(op, inputs, "opencl"), expected)


if __name__ == "__main__":
    check_staged_kernels(range(40 if "TILEWRIGHT_FULL" in os.environ else 3))
