"""Random blocks of layers, to measure kernels on. None of them is taken from a real network."""

import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.networks import INPUT, OUTPUT, Builder

# The batches of most blocks and of a few large ones, with the most products that a layer may then have.
USUAL, LARGE = ((16, 8, 4, 2, 1), 3e9), ((256, 96, 32, 8, 1), 7e10)
MOST_ELEMENTS = 6e7


class Block:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.builder = Builder(None, seed)
        self.shape: list[int] = []
        # The most products of a layer, and elements of its result, for a batch of one.
        self.heaviest = self.largest = 1.0

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.builder.node(op, f"n{len(self.builder.nodes)}", inputs, **attributes)

    def weights(self, *shape: int) -> str:
        return self.builder.parameter(f"w{len(self.builder.initializers)}", shape, 0, 0.05)

    def constant(self, values: Any) -> str:
        name = f"w{len(self.builder.initializers)}"
        self.builder.initializers[name] = np.asarray(values)
        return name

    def between(self, low: float, high: float, unit: int = 1) -> int:
        """Evenly in its logarithm."""
        return unit * max(1, round(math.exp(self.random.uniform(math.log(low), math.log(high))) / unit))

    def width(self, low: float, high: float) -> int:
        return self.between(low, high, self.random.choice([u for u in (8, 32, 32, 64, 128) if u <= high / 2]))

    def note(self, elements: int, products: int) -> None:
        self.heaviest, self.largest = max(self.heaviest, elements * products), max(self.largest, elements)

    def activation(self, x: str) -> str:
        kind = self.random.choice(["none", "none", "relu", "silu", "gelu"])
        if kind == "silu":
            return self.node("Mul", x, self.node("Sigmoid", x))
        return x if kind == "none" else self.node(kind.capitalize(), x)

    def conv(
        self, x: str, shape: list[int], channels: int, size: int, stride: int = 1, groups: int = 1
    ) -> str:
        """Changes `shape` to that of the result."""
        sizes = [min(size, shape[1]), size]
        weights = self.weights(channels, shape[0] // groups, *sizes)
        pads = [0 if stride == size else each // 2 for each in sizes]
        products = shape[0] // groups * math.prod(sizes)
        shape[:] = [
            channels,
            *((e + 2 * p - s) // stride + 1 for e, p, s in zip(shape[1:], pads, sizes, strict=True)),
        ]
        self.note(math.prod(shape), products)
        return self.node(
            "Conv", x, weights, self.weights(channels), pads=2 * pads, strides=[stride] * 2, group=groups
        )

    def dense(self, x: str, rows: int, depth: int, columns: int) -> str:
        self.note(rows * columns, depth)
        weights = self.weights(depth, columns)
        if self.random.random() < 0.08:
            integers = self.constant(np.random.default_rng(0).integers(-127, 128, (depth, columns), np.int8))
            weights = self.node(
                "DequantizeLinear", integers, self.constant(np.linspace(1, 2, columns, dtype="f"))
            )
        return self.node("Add", self.node("MatMul", x, weights), self.weights(columns))

    def model(self) -> onnx.ModelProto:
        """Its batch is open."""
        self.builder.node("Identity", OUTPUT, [self.builder.nodes[-1].output[0]])
        graph = helper.make_graph(
            self.builder.nodes,
            "block",
            [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["batch", *self.shape])],
            [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, None)],
            [numpy_helper.from_array(values, name) for name, values in self.builder.initializers.items()],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])

    def shapes(self) -> list[list[int]]:
        """Of its input, at the batches to measure."""
        batches, products = LARGE if self.random.random() < 0.2 else USUAL
        most = min(products / self.heaviest, MOST_ELEMENTS / max(self.largest, math.prod(self.shape)))
        if self.shape[0] == 1 and len(self.shape) == 2:
            most = 1
        return [[batch, *self.shape] for batch in batches if batch <= max(1, most)]


def convolutions(seed: int) -> Block:
    block = Block(seed)
    choose, side = block.random.choice, block.between(5, 130)
    size, stride = choose([(3, 2), (3, 1), (7, 2), (4, 4), (16, 16) if side < 33 else (3, 2)])
    sides = [side * stride] * 2 if block.random.random() < 0.9 else [stride, side * side * stride]
    block.shape = [choose([1, 3, 3, 3, 4, 12, 80 if size == 3 else 3]), *sides]
    shape = list(block.shape)

    def channels() -> int:
        return block.width(max(16, 700 / side), min(2048, 20000 / side))

    x = block.activation(block.conv(INPUT, shape, channels(), size, stride))
    for _ in range(4):
        kind = choose(
            ["1x1", "1x1", "3x3", "3x3", "residual", "strided", "grouped", "separable", "scaled", "5x5"]
        )
        if kind == "residual":
            x = block.node("Add", x, block.conv(x, shape, shape[0], choose([1, 3])))
        elif kind == "grouped":
            x = block.conv(x, shape, shape[0], 3, groups=shape[0] // math.gcd(shape[0], choose([8, 16, 32])))
        elif kind == "separable":
            x = block.node("Relu", block.conv(x, shape, shape[0], 3, groups=shape[0]))
            x = block.conv(x, shape, block.width(16, max(32, shape[0] / 2)), 1)
        elif kind == "scaled":
            scaled = block.node("Relu", block.node("Mul", x, block.weights(shape[0], 1, 1)))
            x = block.node("Concat", x, block.conv(scaled, list(shape), 128, 1), axis=1)
            shape[0] += 128
            continue
        else:
            size = {"1x1": 1, "5x5": 5}.get(kind, 3)
            outputs = channels() if size == 1 else min(channels(), 512 if size == 3 else 64)
            x = block.conv(x, shape, outputs, size, 2 if kind == "strided" else 1)
        x = block.activation(x)
    block.node("GlobalAveragePool", x)
    return block


def dense_layers(seed: int, rows: int = 0) -> Block:
    block = Block(seed)
    rows, width = rows or block.between(3, 500), block.width(64, 1536)
    hidden = block.width(width / 8 if rows == 1 else width, min(6 * width, 6144))
    block.shape = [rows, width]
    x = block.node("Tanh", INPUT)
    inner = block.dense(block.node("LayerNormalization", x, block.weights(width)), rows, width, hidden)
    if rows == 1 and block.random.random() < 0.5:
        inner = block.node("Mul", block.node("Sigmoid", inner), block.dense(x, rows, width, hidden))
    x = block.node("Add", x, block.dense(block.activation(inner), rows, hidden, width))
    x = block.dense(x, rows, width, block.width(32, 30000 if rows == 1 else 2048))
    block.node("Softmax", x)
    return block


def attention(seed: int) -> Block:
    block = Block(seed)
    heads, depth = block.between(1, 16), block.random.choice([32, 32, 64, 64, 64, 80, 128])
    keys = block.between(16, 1600)
    queries = block.random.choice([keys, keys, keys, 1, block.between(2, keys)])
    block.shape = [keys, 32]
    block.note(heads * keys * depth, 2 * queries)

    def projected(x: str, order: list[int]) -> str:
        product = block.node("MatMul", x, block.weights(32, heads * depth))
        return block.node(
            "Transpose", block.node("Reshape", product, block.constant([0, 0, heads, depth])), perm=order
        )

    first = block.node("Slice", INPUT, *(block.constant([each]) for each in (0, queries, 1)))
    scores = block.node("MatMul", projected(first, [0, 2, 1, 3]), projected(INPUT, [0, 2, 3, 1]))
    scores = block.node("Mul", scores, block.constant(np.float32(depth**-0.5)))
    if block.random.random() < 0.4:
        scores = block.node("Add", scores, block.weights(queries, keys))
    mixed = block.node("MatMul", block.node("Softmax", scores), projected(INPUT, [0, 2, 1, 3]))
    joined = block.node(
        "Reshape", block.node("Transpose", mixed, perm=[0, 2, 1, 3]), block.constant([0, 0, -1])
    )
    block.node("MatMul", joined, block.weights(heads * depth, 32))
    return block


BLOCKS: dict[str, Callable[[int], Block]] = {
    "convolutions": convolutions,
    "dense": dense_layers,
    "one row": lambda seed: dense_layers(seed, rows=1),
    "attention": attention,
}
