"""Single operators with random attributes. Each takes a sketch and a float tensor of it.

Values stay near 1, and only exact ones meet a threshold, so that right answers agree within the tolerance.
"""

import math

import numpy as np
from onnx import TensorProto

from tests.generated.sketch import need


def extent(s):
    return s.pick(1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 13, 16, 17, 20)


def channels(s):
    return s.pick(1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 12, 15, 16, 16, 17, 20, 24, 31, 32, 33, 40, 48, 64, 65)


def weights(s, shape, depth, as_input=0.08):
    return s.given(s.floats(shape, depth**-0.5), as_input)


def bias(s, count):
    return s.constant(s.floats([count])) if s.chance(0.7) else None


def broadcast_shape(s, x):
    shape = [1 if s.chance(0.4) else n for n in x.shape][s.pick(0, 0, s.between(0, x.rank)) :]
    if s.chance(0.2) and len(shape) == x.rank:
        shape = [extent(s) if n == 1 else own for n, own in zip(x.shape, shape, strict=True)]
    return shape


def partner(s, x):
    """Something that broadcasts against `x`: an earlier tensor where there is one."""

    def fits(y):
        return y != x and all(
            a == b or 1 in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False)
        )

    earlier = [y for y in s.live if fits(y)]
    return s.pick(*earlier) if earlier and s.chance(0.7) else s.given(s.floats(broadcast_shape(s, x)), 0.5)


def activation(s, x):
    kind = s.pick(
        *("Relu", "Relu", "Clip", "LeakyRelu", "PRelu", "Sigmoid", "Tanh", "HardSwish", "HardSigmoid", "Elu"),
        *(
            "Selu",
            "Gelu",
            "Softplus",
            "Softsign",
            "Mish",
            "Erf",
            "Abs",
            "Neg",
            "Sin",
            "Cos",
            "Atan",
            "Identity",
        ),
    )
    if kind == "Clip":
        return s.add(kind, x, s.pick(0.0, -0.5, None), s.pick(6.0, 0.75))
    if kind == "PRelu":
        return s.add(kind, x, s.floats([s.pick(1, n) for n in x.shape[1:]], 0.5))
    return s.add(kind, x, approximate=s.pick("none", "tanh") if kind == "Gelu" else None)


def positive(s, x):
    return s.add("Add", s.add("Abs", x), 0.5)


def function(s, x):
    kind = s.pick("Exp", "Log", "Sqrt", "Reciprocal", "Pow")
    if kind == "Exp":
        return s.add(kind, s.add("Min", x, 1.5))
    return s.add(kind, positive(s, x), *([s.pick(2.0, 0.5, -1.5, 1.25)] if kind == "Pow" else []))


def arithmetic(s, x):
    kind, other = s.pick("Add", "Add", "Sub", "Mul", "Mul", "Div", "Min", "Max"), partner(s, x)
    if kind == "Div":
        return s.add(kind, x, positive(s, other))
    return s.add(kind, *s.random.sample([x, other], 2))


def choice(s, x):
    other = partner(s, x)
    need(x.exact and other.exact)
    if s.chance(0.3):
        return s.add(s.pick("Floor", "Ceil", "Round", "Sign"), x)
    condition = s.add(s.pick("Less", "Greater", "LessOrEqual", "Equal"), x, other)
    if s.chance(0.3):
        condition = s.add(s.pick("And", "Or", "Xor"), s.add("Not", condition), s.add("Less", x, 0.25))
    return s.add("Where", condition, partner(s, condition), x)


def integer_arithmetic(s, x):
    need(x.exact)
    dtype, code = s.pick((np.int32, TensorProto.INT32), (np.int64, TensorProto.INT64))
    y = s.add("Cast", s.add("Max", x, s.constant(s.floats(x.shape, 3))), to=code)
    for _ in range(s.between(1, 3)):
        kind = s.pick("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "BitwiseAnd", "BitwiseXor")
        other = s.integers(broadcast_shape(s, y), 1, 3, dtype) * dtype(s.pick(1, -1))
        y = s.add(kind, y, s.given(np.asarray(other)))
    if y.rank and s.chance(0.3):
        y = s.add(s.pick("ReduceSum", "ReduceMax"), y, [s.axis(y)])
    return y if s.chance() else s.add("Mul", s.add("Cast", y, to=TensorProto.FLOAT), 0.0625)


def sliding(s, x, dilates=True):
    """The attributes of a window that fits `x`. Pads are narrower than the window, as ONNX Runtime needs."""
    need(3 <= x.rank <= 5)
    count = x.rank - 2

    def per_axis(*options):
        return [s.pick(*options)] * count if s.chance(0.6) else [s.pick(*options) for _ in range(count)]

    kernel = per_axis(1, 1, 2, 3, 3, 3, *([4, 5, 7] if count < 3 else []))
    attributes = {"kernel_shape": kernel, "strides": per_axis(1, 1, 1, 2, 2, 3)}
    if s.chance(0.12) and all(k >= step for k, step in zip(kernel, attributes["strides"], strict=True)):
        return attributes | {"auto_pad": s.pick("SAME_UPPER", "SAME_LOWER")}
    dilations = per_axis(1, 1, 1, 1, 2, 3) if dilates else [1] * count
    pads = [k // 2 for k in kernel * 2] if s.chance() else [s.between(0, k - 1) for k in kernel * 2]
    need(all((k - 1) * d < n + 2 * min(pads) for k, d, n in zip(kernel, dilations, x.shape[2:], strict=True)))
    return attributes | {"dilations": dilations, "pads": pads}


def grouping(s, x):
    """(groups, output channels)"""
    groups = s.pick(1, 1, 1, x.shape[1], s.pick(*(n for n in range(1, 9) if x.shape[1] % n == 0)))
    if groups == 1:
        return 1, channels(s)
    return groups, groups * (s.pick(1, 1, 1, 2, 3) if groups == x.shape[1] else s.pick(1, 2, 3, 4, 8, 9))


def convolution(s, x):
    window = sliding(s, x)
    groups, outputs = grouping(s, x)
    shape = [x.shape[1] // groups, *window["kernel_shape"]]
    filters = weights(s, [outputs, *shape], math.prod(shape))
    return s.add("Conv", x, filters, bias(s, outputs), group=groups, **window)


def transposed_convolution(s, x):
    window = sliding(s, x)
    groups, outputs = grouping(s, x)
    kernel = window["kernel_shape"]
    filters = weights(s, [x.shape[1], outputs // groups, *kernel], x.shape[1] // groups * math.prod(kernel))
    if "pads" in window and s.chance(0.4):
        window["output_padding"] = [s.between(0, stride - 1) for stride in window["strides"]]
    return s.add("ConvTranspose", x, filters, bias(s, outputs), group=groups, **window)


def pool(s, x):
    need(x.rank >= 3)
    if s.chance(0.2):
        return s.add(s.pick("GlobalAveragePool", "GlobalMaxPool"), x)
    # A dilated window could hold nothing but padding, for which ONNX defines no result.
    window = sliding(s, x, dilates=min(x.shape[2:]) > 6)
    if "pads" in window:
        window["ceil_mode"] = s.pick(0, 0, 1)
    if s.chance():
        return s.add("MaxPool", x, **window)
    return s.add("AveragePool", x, count_include_pad=s.pick(0, 1), **window)


def product(s, x):
    need(x.rank >= 1)
    other = s.pick(channels(s), channels(s), 100, 129)
    if x.rank == 2 and s.chance(0.6):
        flip_a, flip_b = s.pick(0, 0, 1), s.pick(0, 1)
        depth = x.shape[1 - flip_a]
        b = weights(s, [other, depth] if flip_b else [depth, other], depth)
        scales = {"alpha": s.pick(None, 0.5), "beta": s.pick(None, -2.0)}
        return s.add("Gemm", x, b, bias(s, other), transA=flip_a, transB=flip_b, **scales)
    batch = [s.pick(1, n) for n in x.shape[:-2]] if s.chance(0.4) else []
    if x.rank >= 2 and s.chance(0.25):
        return s.add("MatMul", weights(s, [*batch, other, x.shape[-2]], x.shape[-2], 0.4), x)
    depth = x.shape[-1]
    return s.add("MatMul", x, weights(s, [*batch, depth, other] if s.chance(0.9) else [depth], depth, 0.3))


def reduction(s, x):
    need(x.rank >= 1)
    axes = s.random.sample(range(x.rank), s.pick(1, 1, s.between(1, x.rank)))
    count = math.prod(x.shape[axis] for axis in axes)
    kind = s.pick("Mean", "Mean", "Sum", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp", "Prod")
    if kind == "Prod":
        need(count <= 20)
        x = s.add("Add", s.add("Mul", s.add("Tanh", x), 0.125), 1.0)
    if kind in ("Mean", "Sum") and x.size < 3 * count:
        # An error is measured against the largest result, and a lone sum may happen to cancel.
        x = positive(s, x)
    y = s.add(f"Reduce{kind}", x, axes, keepdims=s.pick(0, 1))
    return s.add("Mul", y, 1 / count) if kind in ("Sum", "L1", "L2", "SumSquare") and count > 8 else y


def ranking(s, x):
    need(x.exact)
    axis = s.axis(x)
    if s.chance(0.25):
        return s.add("TopK", x, [s.between(1, x.shape[axis])], results=2, axis=axis, largest=s.pick(0, 1))
    kind = s.pick("ArgMax", "ArgMin")
    return s.add(kind, x, axis=axis, keepdims=s.pick(0, 1), select_last_index=s.pick(0, 1))


def along_rows(s, x):
    axis = s.axis(x)
    if s.chance(0.8):
        return s.add(s.pick("Softmax", "LogSoftmax"), x, axis=axis)
    sums = s.add("CumSum", x, axis, exclusive=s.pick(0, 1), reverse=s.pick(0, 1))
    return s.add("Mul", sums, 1 / x.shape[axis])


def normalisation(s, x):
    need(x.rank >= 2)
    kind, count = s.pick("Batch", "Batch", "Layer", "Instance", "LRN"), x.shape[1]
    if kind == "Batch":
        variance = np.abs(s.floats([count])) + np.float32(0.5)
        return s.add("BatchNormalization", x, *(s.floats([count]) for _ in range(3)), variance)
    if kind == "LRN":
        need(x.rank == 4)
        return s.add(kind, x, size=s.pick(1, 3, 5), alpha=0.5, beta=s.pick(0.5, 0.75))
    first = 2 if kind == "Instance" else s.between(1, x.rank - 1)
    need(math.prod(x.shape[first:]) >= 4)
    # A row of equal values would leave nothing but rounding errors to normalise.
    x = s.add("Add", x, s.floats(x.shape[first:]))
    if kind == "Instance":
        return s.add("InstanceNormalization", x, s.floats([count]), s.floats([count]))
    return s.add("LayerNormalization", x, s.floats(x.shape[first:]), s.floats(x.shape[first:]), axis=first)


def resize(s, x):
    need(x.rank == 4)
    mode = s.pick("nearest", "linear", "linear", "cubic")
    coordinates = s.pick("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
    sizes = [*x.shape[:2], *(s.pick(2 * n, 2 * n, n, 1 + extent(s)) for n in x.shape[2:])]
    # ONNX leaves open which way a position rounds that is whole only to within float32.
    need(mode != "nearest" or all(m in (n, 2 * n) for m, n in zip(sizes, x.shape, strict=True)))
    rounding = s.pick("floor", "round_prefer_floor") if mode == "nearest" else None
    return s.add(
        "Resize",
        x,
        None,
        None,
        sizes,
        mode=mode,
        coordinate_transformation_mode=coordinates,
        nearest_mode=rounding,
    )


def transpose(s, x):
    need(x.rank >= 2)
    return s.add("Transpose", x, perm=s.random.sample(range(x.rank), x.rank))


def reshape(s, x):
    if s.chance(0.15):
        return s.add("Unsqueeze", x, [s.between(0, x.rank)])
    if s.chance(0.15):
        return s.add("Flatten", x, axis=s.between(0, x.rank))
    shape = list(x.shape) if x.rank and s.chance(0.7) else [x.size]
    for _ in range(s.between(1, 3)):
        axis = s.between(0, len(shape) - 1)
        if s.chance(0.4):
            shape[axis : axis + 2] = [math.prod(shape[axis : axis + 2])]
        else:
            part = s.pick(*(n for n in range(1, 65) if shape[axis] % n == 0))
            shape[axis : axis + 1] = [shape[axis] // part, part]
    return s.add("Reshape", x, shape)


def blocks_of_pixels(s, x):
    need(x.rank == 4)
    block = s.pick(2, 2, 3)
    if x.shape[1] % block**2 == 0:
        return s.add("DepthToSpace", x, blocksize=block, mode=s.pick("DCR", "CRD"))
    need(x.shape[2] % block == 0 and x.shape[3] % block == 0)
    return s.add("SpaceToDepth", x, blocksize=block)


def part(s, x):
    need(x.rank >= 1)
    axes = s.random.sample(range(x.rank), s.pick(1, s.between(1, x.rank)))
    bounds = []
    for axis in axes:
        n, step = x.shape[axis], s.pick(1, 1, 1, 2, 3, -1, -2)
        low, high = s.between(0, (n - 1) // 2), s.between(n // 2, n - 1)
        bounds.append((low, high + 1, step) if step > 0 else (high, low - 1 - n, step))
    starts, ends, steps = map(list, zip(*bounds, strict=True))
    return s.add("Slice", x, starts, ends, axes, steps)


def split(s, x):
    axis = s.axis(x)
    n = x.shape[axis]
    need(n >= 2)
    cuts = [0, *sorted(s.random.sample(range(1, n), min(n - 1, s.between(1, 2)))), n]
    return s.add("Split", x, np.diff(cuts), results=len(cuts) - 1, axis=axis)


def concat(s, x):
    axis = s.axis(x) % x.rank

    def fits(y):
        return y.rank == x.rank and all(y.shape[a] == n for a, n in enumerate(x.shape) if a != axis)

    parts = [x]
    for _ in range(s.pick(1, 1, 2, 3, 9)):
        fresh = s.given(s.floats([extent(s) if a == axis else n for a, n in enumerate(x.shape)]), 0.5)
        parts.append(s.pick(fresh, x, *filter(fits, s.live), *filter(fits, s.live)))
    return s.add("Concat", *s.random.sample(parts, len(parts)), axis=axis)


def pad(s, x):
    need(x.rank >= 1)
    mode, first = s.pick("constant", "constant", "reflect", "edge", "wrap"), s.pick(0, 2 if x.rank > 2 else 0)
    widths = [
        0 if axis < first else s.between(-(n > 4), 3) if mode == "constant" else s.between(0, min(3, n - 1))
        for axis, n in [*enumerate(x.shape)] * 2
    ]
    return s.add("Pad", x, widths, s.pick(0.0, 0.0, -1.5), mode=mode)


def repeat(s, x):
    need(x.rank >= 1)
    if s.chance():
        return s.add("Tile", x, [s.pick(1, 1, 2, 3) for _ in x.shape])
    return s.add("Expand", x, [*s.pick([], [2]), *(extent(s) if n == 1 else 1 for n in x.shape)])


def gather(s, x):
    axis = s.axis(x)
    n, kind = x.shape[axis], s.pick("Gather", "Gather", "GatherElements", "GatherND", "Trilu")
    if kind == "Trilu":
        need(x.rank >= 2)
        return s.add(kind, x, s.between(-2, 2), upper=s.pick(0, 1))
    if kind == "GatherND":
        count = extent(s)
        tuples = [s.integers([count], -m, m - 1) for m in x.shape[: s.between(1, x.rank)]]
        return s.add(kind, x, s.given(np.stack(tuples, -1), 0.5))
    shape = [extent(s) for _ in range(s.pick(0, 1, 1, 2))]
    if kind == "GatherElements":
        shape = [extent(s) if a == axis % x.rank else m for a, m in enumerate(x.shape)]
    dtype = s.pick(np.int32, np.int64)
    indices = s.given(s.integers(shape, -n, n - 1, dtype), 0.6)
    if s.chance(0.4):
        indices = s.add(s.pick("Sub", "Max"), dtype(-1), indices)
    return s.add(kind, x, indices, axis=axis)
