"""Compares operators that a user writes, with no schedule, with the built-in ones.

PYTHONPATH=build/python python -m bench.own_operators --target cpu|opencl

Both sides are untuned and get the same weights. `tilewright bench` times the two packages in turns, without
the copies of inputs and outputs. Each side's output is first compared with the reference's for the built-in.
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import tilewright
from bench.own_matmul import TOLERANCE, milliseconds
from tilewright import Term, ops, te


@dataclass(frozen=True)
class Pair:
    """One operator in two spellings. Its first input is the data, and any other holds weights."""

    own: te.Operator
    built_in: Callable[..., Term]

    def arrays(self) -> list[NDArray[np.float32]]:
        random = np.random.default_rng(0)
        return [random.standard_normal(each.shape, dtype=np.float32) for each in self.own.inputs]

    def graphs(self) -> dict[str, tilewright.Graph]:
        data, *weights = self.arrays()
        graphs = {}
        for name, function in ("own", self.own), ("built-in", self.built_in):
            builder = tilewright.GraphBuilder()
            builder.output("y", function(builder.input("x", data.shape), *map(builder.constant, weights)))
            graphs[name] = builder.finish()
        return graphs


def matmul(rows: int, columns: int, depth: int) -> Pair:
    a, b = te.placeholder((rows, depth), name="a"), te.placeholder((depth, columns), name="b")
    k = te.reduce_axis(depth)
    y = te.compute((rows, columns), lambda i, j: te.sum(a[i, k] * b[k, j], k), name="y")
    return Pair(te.Operator("Matmul", [a, b], y), ops.matmul)


def padded(x: te.Tensor) -> te.Tensor:
    batch, channels, height, width = x.shape
    return te.compute(
        (batch, channels, height + 2, width + 2),
        lambda n, c, i, j: te.select(
            (i > 0) & (i <= height) & (j > 0) & (j <= width), x[n, c, i - 1, j - 1], 0
        ),
        name="padded",
    )


def convolution(channels: int, size: int) -> Pair:
    x = te.placeholder((1, channels, size, size), name="x")
    w = te.placeholder((channels, channels, 3, 3), name="w")
    image, c, u, v = padded(x), te.reduce_axis(channels), te.reduce_axis(3), te.reduce_axis(3)
    y = te.compute(
        x.shape, lambda n, m, i, j: te.sum(image[n, c, i + u, j + v] * w[m, c, u, v], [c, u, v]), name="y"
    )
    return Pair(te.Operator("Convolution", [x, w], y), lambda x, w: ops.conv(x, w, pads=[1] * 4))


def depthwise(channels: int, size: int) -> Pair:
    x, w = te.placeholder((1, channels, size, size), name="x"), te.placeholder((channels, 1, 3, 3), name="w")
    image, u, v = padded(x), te.reduce_axis(3), te.reduce_axis(3)
    y = te.compute(
        x.shape, lambda n, c, i, j: te.sum(image[n, c, i + u, j + v] * w[c, 0, u, v], [u, v]), name="y"
    )
    return Pair(
        te.Operator("Depthwise", [x, w], y), lambda x, w: ops.conv(x, w, pads=[1] * 4, groups=channels)
    )


def softmax(rows: int, length: int) -> Pair:
    x, k = te.placeholder((rows, length), name="x"), te.reduce_axis(length)
    top = te.compute(rows, lambda i: te.max(x[i, k], k), name="top")
    power = te.compute(x.shape, lambda i, j: te.exp(x[i, j] - top[i]), name="power")
    total = te.compute(rows, lambda i: te.sum(power[i, k], k), name="total")
    y = te.compute(x.shape, lambda i, j: power[i, j] / total[i], name="y")
    return Pair(te.Operator("Softmax", [x], y), ops.softmax)


PAIRS: dict[str, Callable[[], Pair]] = {
    "matmul 1024x1024x1024": lambda: matmul(1024, 1024, 1024),
    "convolution 3x3, 128 channels, 56x56": lambda: convolution(128, 56),
    "depthwise 3x3, 144 channels, 112x112": lambda: depthwise(144, 112),
    "softmax 4096x1024": lambda: softmax(4096, 1024),
}


def compare(pair: Pair, arguments: argparse.Namespace, folder: Path) -> str:
    graphs, inputs = pair.graphs(), {"x": pair.arrays()[0]}
    expected = tilewright.Session(tilewright.compile(graphs["built-in"], "reference")).run(inputs)["y"]
    for name, graph in graphs.items():
        package = tilewright.compile(
            graph, arguments.target, threads=arguments.threads, db=folder / "none.db"
        )
        error = np.abs(tilewright.Session(package).run(inputs)["y"] - expected).max() / np.abs(expected).max()
        if not error <= TOLERANCE:
            raise SystemExit(f"{name}: the error is {error:.1e}")
        package.save(folder / name)
    own, built_in = zip(
        *(
            [milliseconds(folder / name, arguments.threads) for name in graphs]
            for _ in range(arguments.rounds)
        ),
        strict=True,
    )
    speeds = np.divide(built_in, own)
    return (
        f"own {statistics.median(own):.4f} ms, built-in {statistics.median(built_in):.4f} ms, "
        f"speed {np.median(speeds):.2f} ({speeds.min():.2f} to {speeds.max():.2f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, make in PAIRS.items():
            print(f"{name}: {compare(make(), arguments, Path(folder))}")


if __name__ == "__main__":
    main()
