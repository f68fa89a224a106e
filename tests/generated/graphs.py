"""A valid random graph for each seed."""

import numpy as np

from tests.generated import blocks, operations
from tests.generated.operations import channels, extent
from tests.generated.sketch import MOST_ELEMENTS, Sketch

# How often each is drawn, before those that do not suit the tensor are put back.
ODDS = {
    operations.activation: 8,
    operations.function: 2,
    operations.arithmetic: 9,
    operations.choice: 3,
    operations.integer_arithmetic: 2,
    operations.convolution: 16,
    operations.transposed_convolution: 5,
    operations.pool: 7,
    operations.product: 7,
    operations.reduction: 5,
    operations.ranking: 2,
    operations.along_rows: 3,
    operations.normalisation: 5,
    operations.resize: 4,
    operations.transpose: 5,
    operations.reshape: 5,
    operations.blocks_of_pixels: 3,
    operations.part: 5,
    operations.split: 3,
    operations.concat: 6,
    operations.pad: 4,
    operations.repeat: 2,
    operations.gather: 4,
    blocks.residual: 3,
    blocks.squeeze_and_excite: 1,
    blocks.inverted_residual: 5,
    blocks.stem: 2,
    blocks.branches: 3,
    blocks.attention: 5,
    blocks.feed_forward: 2,
    blocks.conditional: 1,
    blocks.quantised: 12,
    blocks.rounded_average: 8,
    blocks.masked_softmax: 3,
    blocks.norm_of_outliers: 2,
    blocks.planar_winograd: 1,
}


def first_shape(s):
    batch, height = s.pick(1, 1, 1, 2, 3), s.pick(extent(s), extent(s), 14, 28, 33)
    shape = s.pick(
        *[[batch, channels(s), height, s.pick(height, extent(s))]] * 6,
        *[[batch, s.pick(extent(s), channels(s)), channels(s)]] * 2,
        [extent(s), s.pick(channels(s), 257, 1000)],
        [batch, s.between(1, 8), *(s.between(1, 7) for _ in range(3))],
        [extent(s) for _ in range(s.between(0, 4))],
    )
    return shape if np.prod(shape) <= MOST_ELEMENTS // 2 else first_shape(s)


def generate(seed):
    s = Sketch(seed)
    s.live.append(s.input(s.floats(first_shape(s))))
    made, wanted = [], s.between(2, 9)
    while len(s.nodes) < wanted:
        operation = s.random.choices(list(ODDS), list(ODDS.values()))[0]
        results = s.attempt(operation, s.live[-1] if s.chance(0.75) else s.pick(*s.live))
        made += results
        if operation is not blocks.quantised:
            s.live += [y for y in results if y.dtype == np.float32]
    read = {name for node in s.nodes for name in node.input}
    s.outputs = [y for y in made if y.name not in read or s.chance(0.1)]
    return s
