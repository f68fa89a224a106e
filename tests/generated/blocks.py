"""The patterns of real networks, which the passes fuse and fold, at odd sizes."""

import math

import numpy as np
from onnx import TensorProto, helper

from tests.generated.operations import activation, bias, channels, grouping, pool, sliding, weights
from tests.generated.sketch import Tensor, need


def layer(s, x, outputs, kernel=1, stride=1, groups=1):
    depth = x.shape[1] // groups
    filters = weights(s, [outputs, depth, kernel, kernel], depth * kernel**2, 0)
    return s.add(
        "Conv", x, filters, bias(s, outputs), pads=[kernel // 2] * 4, strides=[stride] * 2, group=groups
    )


def shortcut(s, x, y):
    return s.add("Add", *s.random.sample([x, y], 2)) if x.shape == y.shape and s.chance(0.8) else y


def residual(s, x):
    need(x.rank == 4)
    y = layer(s, activation(s, layer(s, x, channels(s), s.pick(1, 3))), x.shape[1], 3)
    return s.add("Relu", shortcut(s, x, y))


def squeeze_and_excite(s, x):
    need(x.rank == 4)
    summary = s.add("Relu", layer(s, s.add("GlobalAveragePool", x), s.between(2, 9)))
    return s.add("Mul", x, s.add(s.pick("Sigmoid", "HardSigmoid"), layer(s, summary, x.shape[1])))


def inverted_residual(s, x):
    need(x.rank == 4)
    wide = x.shape[1] * s.pick(1, 2, 3, 4, 6)
    y = activation(s, layer(s, x, wide)) if wide > x.shape[1] else x
    y = s.add("Clip", layer(s, y, wide, s.pick(3, 3, 5), s.pick(1, 1, 2), wide), 0.0, 6.0)
    if s.chance(0.15):
        y = squeeze_and_excite(s, y)
    return shortcut(s, x, layer(s, y, s.pick(x.shape[1], channels(s))))


def stem(s, x):
    need(x.rank == 4)
    padded = s.add("Pad", x, [0, 0, s.between(0, 1), s.between(0, 1), 0, 0, 1, 1]) if s.chance() else x
    return pool(s, activation(s, layer(s, padded, channels(s), s.pick(3, 5, 7), s.pick(1, 2))))


def branches(s, x):
    """Inception's and DenseNet's concatenations, and ShuffleNet's shuffle."""
    need(x.rank == 4)
    parts = [s.add("Relu", layer(s, x, channels(s), kernel)) for kernel in s.pick([1, 3], [3])]
    parts.append(s.pick(x, s.add("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)))
    y = s.add("Concat", *s.random.sample(parts, len(parts)), axis=1)
    batch, count, *image = y.shape
    if count % 2 or s.chance():
        return y
    halves = s.add("Reshape", y, [batch, 2, count // 2, *image])
    return s.add("Reshape", s.add("Transpose", halves, perm=[0, 2, 1, 3, 4]), list(y.shape))


def linear(s, x, outputs):
    return s.add(
        "Add", s.add("MatMul", x, weights(s, [x.shape[-1], outputs], x.shape[-1], 0)), s.floats([outputs])
    )


def attention(s, x):
    need(x.rank == 3)
    batch, length, width = x.shape
    heads, size = s.between(1, 4), s.pick(3, 4, 8, 16)
    if s.chance():
        projected = s.add("Split", linear(s, x, 3 * heads * size), results=3, num_outputs=3, axis=2)
    else:
        projected = [linear(s, x, heads * size) for _ in range(3)]
    query, key, value = (
        s.add("Transpose", s.add("Reshape", y, [batch, length, heads, size]), perm=order)
        for y, order in zip(projected, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
    )
    scores = s.add("Mul", s.add("MatMul", query, key), 0.25 / math.sqrt(size))
    if s.chance():
        scores = s.add("Add", scores, s.given(np.triu(np.full((length, length), -np.inf, np.float32), 1)))
    mixed = s.add("Transpose", s.add("MatMul", s.add("Softmax", scores), value), perm=[0, 2, 1, 3])
    return shortcut(s, x, linear(s, s.add("Reshape", mixed, [batch, length, -1]), width))


def feed_forward(s, x):
    need(x.rank in (2, 3))
    return shortcut(s, x, linear(s, activation(s, linear(s, x, channels(s))), x.shape[-1]))


def conditional(s, x):
    def branch(kind):
        result = Tensor(s.name("branch"), x.shape, x.dtype)
        node = helper.make_node(kind, [x.name], [result.name])
        return helper.make_graph([node], result.name, [], [helper.make_value_info(result.name, result.type)])

    y = Tensor(s.name("If"), x.shape, x.dtype, exact=False)
    condition = s.given(np.asarray(s.chance()), 0.8)
    # The Identity shows the model's assembly that `x` is read.
    x = s.add("Identity", x)
    bodies = {"then_branch": branch("Tanh"), "else_branch": branch("Abs")}
    s.nodes.append(helper.make_node("If", [condition.name], [y.name], y.name, **bodies))
    return y


def quantised(s, x):
    """Nothing may follow it: the checker cannot bound what a step's difference becomes in float layers."""
    need(x.exact and x.rank >= 2)
    dtype = s.pick(np.uint8, np.int8)

    def parameters():
        return [s.random.uniform(0.02, 0.05), dtype(s.between(-20, 20) + (128 if dtype == np.uint8 else 0))]

    def filters(shape, outputs, depth):
        # ONNX Runtime's sums can saturate on x86 unless the weights keep to seven bits.
        per_channel = [outputs] if s.chance() else []
        scale = np.asarray(s.arrays.uniform(0.02, 0.04, per_channel) / math.sqrt(depth), np.float32)
        return [s.integers(shape, -63, 63, np.int8), scale, np.zeros(per_channel, np.int8)]

    own = parameters()
    y = s.add("QuantizeLinear", x, *own)
    for _ in range(s.between(1, 2)):
        after, form = parameters(), s.pick("operator", "operator", "pairs", "pairs", "integer")
        if y.rank >= 3 and s.chance(0.8):
            window = sliding(s, y)
            window["group"], outputs = grouping(s, y)
            shape = [y.shape[1] // window["group"], *window["kernel_shape"]]
            kind, axis, stored = "Conv", 0, filters([outputs, *shape], outputs, math.prod(shape))
        else:
            outputs = channels(s)
            window, kind, axis, stored = (
                {},
                "MatMul",
                1,
                filters([y.shape[-1], outputs], outputs, y.shape[-1]),
            )
        offsets = [s.integers([outputs], -500, 500, np.int32)] if kind == "Conv" and s.chance() else []
        if form == "integer":
            need(y.exact)
            return s.add(f"{kind}Integer", y, stored[0], own[1], **window)
        if form == "operator":
            y = s.add(f"QLinear{kind}", y, *own, *stored, *after, *offsets, **window)
        else:
            real = s.add("DequantizeLinear", y, *own)
            offsets = [s.add("DequantizeLinear", b, np.float32(own[0]) * stored[1], axis=0) for b in offsets]
            sums = s.add(kind, real, s.add("DequantizeLinear", *stored, axis=axis), *offsets, **window)
            sums = shortcut(s, real, s.add("Relu", sums) if s.chance() else sums)
            y = s.add("QuantizeLinear", sums, *after)
        y, own = Tensor(y.name, y.shape, y.dtype, exact=False), after
    return s.add("DequantizeLinear", y, *own) if s.chance() else y


def whole_numbers(s, x, highest):
    """Exact values from 0 to `highest`, whose sums are exact too."""
    need(x.exact)
    steps = s.add("Mul", s.add("Clip", x, -2.0, 2.0), highest / 4)
    return s.add("Add", s.add("Floor", steps), highest / 2)


def rounded_average(s, x):
    """A sum that is exact, the arithmetic that a compiler would fold into it, and a rounding."""
    need(x.rank >= 2)
    y = whole_numbers(s, x, s.pick(4.0, 16.0, 256.0))
    if x.rank == 4 and s.chance(0.7):
        filters = s.integers([channels(s), x.shape[1], 3, 3], 0, 1, np.float32)
        y = s.add("Conv", y, filters, pads=[1] * 4)
    else:
        y = s.add("MatMul", y, s.integers([x.shape[-1], channels(s)], 0, 2, np.float32))
    y = s.add("Div", y, s.pick(3.0, 7.0, 9.0, 41.0))
    if s.chance(0.4):
        y = s.add("Sub", s.add("Mul", y, s.pick(0.7, 3.0)), s.pick(7.0, 0.5))
    kind = s.pick("Floor", "Ceil", "Round", "Cast", "GreaterOrEqual", "Equal")
    if kind in ("GreaterOrEqual", "Equal"):
        y = s.add(kind, y, float(s.between(1, 5)))
    else:
        y = s.add(kind, y, to=TensorProto.INT32 if kind == "Cast" else None)
    # Back to values near 1, by a power of two.
    return s.add("Mul", s.add("Cast", y, to=TensorProto.FLOAT), 2.0**-8)


def masked_softmax(s, x):
    """Rows may be all padding, except under a mild mask, which would round the scores that it keeps."""
    need(x.rank >= 2)
    lowest = s.pick(float(np.finfo(np.float32).min), -1e20, -1e4)
    flags = s.integers([*(s.pick(1, n) for n in x.shape[:-1]), x.shape[-1]], 0, 1)
    flags[..., 0] |= lowest == -1e4
    keep, form = s.input(flags), s.pick("product", "where", "input")
    if form == "where":
        y = s.add("Where", s.add("Cast", keep, to=TensorProto.BOOL), x, lowest)
    elif form == "input":
        y = s.add("Add", x, s.input(np.float32((1 - flags) * lowest)))
    else:
        y = s.add(
            "Add", x, s.add("Mul", s.add("Sub", 1.0, s.add("Cast", keep, to=TensorProto.FLOAT)), lowest)
        )
    return s.add("Softmax", y)


def norm_of_outliers(s, x):
    """A norm spelt in steps. As in a language model, a few channels are a thousand times the others."""
    need(x.rank >= 2 and x.shape[-1] > 1)
    y = s.add("Mul", x, np.float32(np.where(s.arrays.random(x.shape[-1]) < 0.2, 1000, 1)))
    y = s.add("Add", y, s.floats([x.shape[-1]]))
    squares = s.add("Pow", y, 2.0) if s.chance() else s.add("Mul", y, y)
    root = s.add("Sqrt", s.add("Add", s.add("ReduceMean", squares, [-1]), 1.0))
    return s.add("Div", y, root) if s.chance() else s.add("Mul", y, s.add("Reciprocal", root))


def planar_winograd(s, _):
    """A convolution wide enough for Winograd, which reads an input and writes an output as they lie."""
    side = s.pick(12, 16, 19, 24)
    x = s.input(s.floats([1, s.pick(32, 48, 64), side, side]))
    y = layer(s, x, s.pick(32, 48, 64), 3)
    return activation(s, y) if s.chance() else y
