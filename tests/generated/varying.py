"""A valid random graph with ranges and state for each seed.

The sketch's shapes are those at the lower ends. An operation stays only if ONNX Runtime takes it at the other
sizes too.
"""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from tests.generated import blocks, graphs
from tests.generated.operations import channels, weights
from tests.generated.sketch import MOST_ELEMENTS, Sketch, Tensor, UnfitError, model_of, need

# The lower ends, odd sizes between, and the upper ends.
SIZES = range(3)
# Runs from a reset.
STEPS = 2
STATUS = onnxruntime.capi.onnxruntime_pybind11_state
REFUSALS = (STATUS.Fail, STATUS.InvalidArgument, STATUS.RuntimeException)


class VaryingSketch(Sketch):
    def __init__(self, seed):
        super().__init__(seed)
        # Each symbol's three values; each input's axes, as symbols or numbers; each state's next value.
        self.symbols, self.axes, self.states = {}, {}, {}
        # By name, each tensor's shape at the three sizes, in the last step.
        self.shapes = {}
        # The results of quantised layers, which may differ by steps.
        self.coarse = set()

    def symbol(self, values):
        name = self.name("size")
        self.symbols[name] = tuple(values)
        return name

    def varying(self, axes):
        x = self.input(self.floats([self.symbols[a][0] if a in self.symbols else a for a in axes]))
        self.axes[x.name] = axes
        self.shapes[x.name] = [self.shape_at(x.name, size) for size in SIZES]
        return x

    def shape_at(self, name, size):
        return tuple(self.symbols[a][size] if a in self.symbols else a for a in self.axes[name])

    def axes_of(self, x, but=None):
        """Its extents as symbols and numbers."""
        axes = []
        for axis, values in enumerate(zip(*self.shapes[x.name], strict=True)):
            names = [name for name in self.axes[self.live[0].name] if self.symbols.get(name) == values]
            need(axis == but or names or values == (x.shape[axis],) * 3)
            axes.append(names[0] if names else x.shape[axis])
        return axes

    def attempt(self, operation, x):
        before, states = len(self.nodes), dict(self.states)
        made = super().attempt(operation, x)
        try:
            need(made)
            self.outputs = made
            model = varying_model([self])[0]
            for y in made:
                self.shapes[y.name] = []
            for _, runs in expected_runs([self], model):
                for y in made:
                    need(0 < runs[-1][y.name].size <= 8 * MOST_ELEMENTS)
                    self.shapes[y.name].append(runs[-1][y.name].shape)
        except (UnfitError, *REFUSALS):
            del self.nodes[before:]
            self.states = states
            return []
        return made


def varying_model(sketches):
    """One model with the graphs as branches, and the options with which to load it."""
    model = model_of(sketches)[0]
    axes = {name: own for s in sketches for name, own in s.axes.items()}
    symbols = {name: values for s in sketches for name, values in s.symbols.items()}
    state = {name: after for s in sketches for name, after in s.states.items()}
    shapes = {}
    for port in model.graph.input:
        for dimension, axis in zip(port.type.tensor_type.shape.dim, axes.get(port.name, []), strict=False):
            if axis in symbols:
                dimension.dim_param = axis
                shapes[port.name] = [symbols[a][::2] if a in symbols else a for a in axes[port.name]]
    model.graph.output.extend(
        helper.make_tensor_value_info(y, TensorProto.FLOAT, None) for y in state.values()
    )
    for port in model.graph.output:
        port.type.tensor_type.ClearField("shape")
    return model, {"shapes": shapes, "state": state}


def expected_runs(sketches, model):
    """For each size, the inputs and ONNX Runtime's outputs of each step."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    read, names = {port.name for port in model.graph.input}, [port.name for port in model.graph.output]
    after = {name: y for s in sketches for name, y in s.states.items()}
    for size in SIZES:
        given, state = {}, {}
        for s in sketches:
            for name in sorted(read & set(s.inputs)):
                shape = s.shape_at(name, size) if name in s.axes else None
                if name in after:
                    grows = [s.symbols.get(axis, [1])[0] == 0 for axis in s.axes[name]]
                    state[name] = np.zeros(np.where(grows, 0, shape).astype(int), np.float32)
                elif shape is None:
                    given[name] = s.inputs[name]
                else:
                    given[name] = np.random.default_rng([s.seed, len(name), *shape]).standard_normal(
                        shape, np.float32
                    )
        runs = []
        for _ in range(STEPS if state else 1):
            runs.append(outputs := dict(zip(names, session.run(None, given | state), strict=True)))
            state = {name: outputs.pop(after[name]) for name in state}
        yield given, runs


def extent_of(s, x, axis):
    return s.add("Gather", s.add("Shape", x), [axis])


def typed(s, kind, operands, shape, dtype=np.float32, exact=False, **attributes):
    """For a node whose shape ONNX cannot infer."""
    y = Tensor(s.name(kind), tuple(shape), np.dtype(dtype), exact)
    names = [x.name if isinstance(x, Tensor) else s.constant(x).name for x in operands]
    s.nodes.append(helper.make_node(kind, names, [y.name], y.name, **attributes))
    return y


def second_input(s, x):
    return s.add(s.pick("Add", "Mul"), x, s.varying([s.pick(axis, axis, 1) for axis in s.axes_of(x)]))


def merged_axes(s, x):
    """The shape arithmetic that exporters write, there and sometimes back."""
    need(x.rank >= 2)
    first = s.between(0, x.rank - 2)
    extents = [extent_of(s, x, axis) for axis in range(x.rank)]
    extents[first : first + 2] = [
        s.add("Mul", *extents[first : first + 2]) if s.chance() else s.constant([-1])
    ]
    shape = [*x.shape[:first], x.shape[first] * x.shape[first + 1], *x.shape[first + 2 :]]
    y = typed(s, "Reshape", [x, s.add("Concat", *extents, axis=0)], shape, exact=x.exact)
    return y if s.chance() else typed(s, "Reshape", [s.add("Tanh", y), s.add("Shape", x)], x.shape)


def half_of(s, x):
    axis = s.axis(x) % x.rank
    middle, n = s.add("Div", extent_of(s, x, axis), [2]), x.shape[axis]
    shape = [n - n // 2 if a == axis else m for a, m in enumerate(x.shape)]
    return typed(s, "Slice", [x, middle, [2**63 - 1], [axis]], shape, exact=x.exact)


def positions(s, x):
    axis = s.axis(x) % x.rank
    steps = typed(s, "Range", [0, s.add("Squeeze", extent_of(s, x, axis)), 1], [x.shape[axis]], np.int64)
    waves = s.add("Sin", s.add("Cast", steps, to=TensorProto.FLOAT))
    return s.add("Add", x, s.add("Reshape", waves, [-1] + [1] * (x.rank - 1 - axis)))


def scaled(s, x):
    need(x.rank == 4)
    mode, scales = (
        s.pick("nearest", "linear"),
        np.float32([1, 1, *(s.pick(2, 2, 3, 1.5, 0.5) for _ in range(2))]),
    )
    coordinates = s.pick("half_pixel", "asymmetric", "pytorch_half_pixel")
    return s.add("Resize", x, None, scales, mode=mode, coordinate_transformation_mode=coordinates)


def self_attention(s, x):
    need(x.rank in (3, 4))
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    scores = s.add("Mul", s.add("MatMul", s.add("Tanh", x), s.add("Transpose", x, perm=order)), 0.125)
    return s.add("MatMul", s.add("Softmax", s.add("Trilu", scores, upper=0) if s.chance() else scores), x)


def recurrent(s, x):
    need(x.rank == 3)
    kind, size, direction = (
        s.pick("LSTM", "GRU", "RNN"),
        channels(s),
        s.pick("forward", "reverse", "bidirectional"),
    )
    shape = [1 + (direction == "bidirectional"), size * {"LSTM": 4, "GRU": 3, "RNN": 1}[kind]]
    matrices = [weights(s, [*shape, depth], 4 * depth, 0) for depth in (x.shape[2], size)]
    # ONNX Runtime would let the input's width vary against the weights'. A product holds it to them.
    x = s.add("MatMul", x, np.eye(x.shape[2], dtype=np.float32))
    return s.add(kind, x, *matrices, results=2, hidden_size=size, direction=direction)


def scatter(s, x):
    axis = s.axis(x)
    shape = [s.between(1, min(n, 4)) for n in x.shape]
    indices = s.given(s.integers(shape, -x.shape[axis], x.shape[axis] - 1), 0.6)
    return s.add(
        "ScatterElements", x, indices, s.floats(shape), axis=axis, reduction=s.pick("add", "max", "none")
    )


def keep(s, past, present):
    s.states[past.name] = s.add("Identity", present).name
    return s.add("Identity", present)


def cache(s, x):
    """A state that grows. At the upper ends the last step fills it."""
    axis = s.axis(x) % x.rank
    axes, most = s.axes_of(x, but=axis), s.shapes[x.name][-1][axis]
    need(not s.states and all(shape[axis] <= most for shape in s.shapes[x.name]))
    axes[axis] = s.symbol([0, 0, STEPS * most])
    past = s.varying(axes)
    return keep(s, past, s.add("Concat", past, x, axis=axis))


def running_mean(s, x):
    need(not s.states and x.rank > 0)
    past = s.varying(s.axes_of(x))
    return keep(s, past, s.add("Add", s.add("Mul", past, 0.5), x))


def written_cache(s, x):
    axes = s.axes_of(x)
    need(not s.states and x.rank > 0 and axes[0] not in s.symbols)
    past = s.varying([3 * axes[0], *axes[1:]])
    rows = s.input(s.arrays.permutation(3 * axes[0])[: axes[0], None])
    return keep(s, past, s.add("ScatterND", past, rows, x, reduction=s.pick("add", "none")))


ODDS = graphs.ODDS | {
    blocks.planar_winograd: 0,
    blocks.quantised: 6,
    second_input: 4,
    merged_axes: 6,
    half_of: 3,
    positions: 3,
    scaled: 5,
    self_attention: 6,
    recurrent: 8,
    scatter: 3,
    cache: 14,
    running_mean: 6,
    written_cache: 8,
}


def generate(seed):
    s = VaryingSketch(seed)
    shape = []
    while not shape or np.prod(shape) > MOST_ELEMENTS // 8:
        shape = graphs.first_shape(s)
    # Channels, and the last axis of sequences, meet weights.
    free = [axis for axis in range(len(shape)) if axis != (1 if len(shape) > 3 else len(shape) - 1)] or [0]
    for axis in s.random.sample(free, s.between(1, len(free))):
        least = s.pick(1, shape[axis])
        most = least + (
            s.between(2, 3) if (axis == 0 and len(shape) > 2) or len(shape) > 4 else s.between(4, 30)
        )
        shape[axis] = s.symbol([least, min(s.between(least + 1, most - 1) | 1, most - 1), most])
    s.live.append(s.varying(shape))
    made, wanted = [], s.between(2, 12)
    while len(s.nodes) < wanted:
        operation = s.random.choices(list(ODDS), list(ODDS.values()))[0]
        results = s.attempt(operation, s.live[-1] if s.chance(0.75) else s.pick(*s.live))
        made += results
        if operation is blocks.quantised:
            s.coarse.update(y.name for y in results)
        else:
            s.live += [y for y in results if y.dtype == np.float32]
    read = {name for node in s.nodes for name in node.input}
    s.outputs = [y for y in made if y.name not in read or s.chance(0.1)]
    return s
