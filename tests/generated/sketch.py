"""An ONNX graph while it is drawn at random. ONNX's own shape inference types each node."""

import math
import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 22
MOST_ELEMENTS = 40_000


class UnfitError(Exception):
    """The operation does not suit the tensor that was drawn for it."""


def need(condition):
    if not condition:
        raise UnfitError


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple
    dtype: np.dtype
    # Every right implementation gives the same bits, so a threshold or a ranking may follow.
    exact: bool = True

    @property
    def rank(self):
        return len(self.shape)

    @property
    def size(self):
        return math.prod(self.shape)

    @property
    def type(self):
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(self.dtype), self.shape)


KEEPS_BITS = {
    *("Abs", "Ceil", "Clip", "Floor", "Identity", "Max", "Min", "Neg", "Relu", "Round", "Sign", "Where"),
    *(
        "Concat",
        "DepthToSpace",
        "Expand",
        "Flatten",
        "Gather",
        "GatherElements",
        "GatherND",
        "Pad",
        "Reshape",
    ),
    *("Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Trilu", "Unsqueeze"),
    *("Cast", "GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMin", "TopK"),
}


class Sketch:
    """Names start with the seed, so that the graphs of several seeds can share a model."""

    def __init__(self, seed):
        self.seed = seed
        self.random = random.Random(seed)
        self.arrays = np.random.default_rng(seed)
        self.nodes, self.outputs = [], []
        # Arrays by name. Those that no node reads are left out of the model.
        self.inputs, self.constants = {}, {}
        # The float tensors that later operations may read.
        self.live = []
        self.count = 0

    def pick(self, *options):
        return self.random.choice(options)

    def between(self, lowest, highest):
        return self.random.randint(lowest, highest)

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def axis(self, x):
        need(x.rank > 0)
        return self.between(-x.rank, x.rank - 1)

    def floats(self, shape, scale=1.0):
        return np.asarray(self.arrays.standard_normal(shape) * scale, np.float32)

    def integers(self, shape, lowest, highest, dtype=np.int64):
        return np.asarray(self.arrays.integers(lowest, highest + 1, shape), dtype)

    def name(self, kind):
        self.count += 1
        return f"g{self.seed}_{kind}{self.count}"

    def input(self, array):
        need(array.size <= MOST_ELEMENTS)
        tensor = Tensor(self.name("input"), array.shape, array.dtype)
        self.inputs[tensor.name] = array
        return tensor

    def constant(self, value):
        """Python's floats become float32, and its integers int64."""
        array = np.asarray(value, np.float32 if type(value) is float else None)
        tensor = Tensor(self.name("constant"), array.shape, array.dtype)
        self.constants[tensor.name] = array
        return tensor

    def given(self, array, as_input=0.3):
        return self.input(array) if self.chance(as_input) else self.constant(array)

    def add(self, kind, *operands, results=1, **attributes):
        """An operand is a Tensor, a constant's value, or None. Attributes that are None are left out."""
        tensors = [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in operands]
        names = [self.name(kind) for _ in range(results)]
        node = helper.make_node(kind, [x.name if x else "" for x in tensors], names, names[0], **attributes)
        tensors = [x for x in tensors if x]
        types = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(kind, OPSET),
            node,
            {x.name: x.type for x in tensors},
            {
                x.name: numpy_helper.from_array(self.constants[x.name])
                for x in tensors
                if x.name in self.constants
            },
        )
        made = []
        for name in names:
            declared = types[name].tensor_type
            dtype = helper.tensor_dtype_to_np_dtype(declared.elem_type)
            exact = all(x.exact for x in tensors) and (kind in KEEPS_BITS or dtype.kind != "f")
            made.append(Tensor(name, tuple(axis.dim_value for axis in declared.shape.dim), dtype, exact))
            need(
                0 < made[-1].size <= MOST_ELEMENTS
                and min(made[-1].shape, default=1) > 0
                and made[-1].rank <= 6
            )
        self.nodes.append(node)
        return made[0] if results == 1 else made

    def attempt(self, operation, x):
        """Applies `operation`, or leaves the graph as it was. It gives one tensor or several."""
        before = len(self.nodes)
        try:
            made = operation(self, x)
        except UnfitError:
            del self.nodes[before:]
            return []
        return made if isinstance(made, list) else [made]


def model_of(sketches):
    """One model with the graphs as independent branches, and the arrays for its inputs."""
    nodes = [node for sketch in sketches for node in sketch.nodes]
    read = {name for node in nodes for name in node.input}
    inputs = {name: array for sketch in sketches for name, array in sketch.inputs.items() if name in read}
    graph = helper.make_graph(
        nodes,
        "generated",
        [helper.make_value_info(name, Tensor(name, a.shape, a.dtype).type) for name, a in inputs.items()],
        [helper.make_value_info(x.name, x.type) for sketch in sketches for x in sketch.outputs],
        [
            numpy_helper.from_array(array, name)
            for sketch in sketches
            for name, array in sketch.constants.items()
            if name in read
        ],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", OPSET)]), inputs
