"""Writes small TFLite models."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.relay_lite.support import floats


@dataclass
class Tensor:
    """An operand: an input of the model, or a constant or a variable."""

    array: np.ndarray
    role: str = "input"
    scale: list | None = None
    zero_point: int = 0
    axis: int = 0
    # Fields of the stored tensor to overwrite.
    fields: dict | None = None


def real(*shape, seed=0):
    return Tensor(floats(*shape, seed=seed))


def weights(*shape, seed=1):
    return Tensor(floats(*shape, seed=seed), "constant")


def ints(values, role="constant"):
    return Tensor(np.array(values, np.int32), role)


def number(value):
    return Tensor(np.array(value, np.float32), "constant")


def quantised(*shape, scale=(0.05,), zero_point=0, dtype=np.int8, role="input", axis=0):
    lowest = 0 if dtype == np.uint8 else -127
    return Tensor(
        np.random.default_rng(shape).integers(lowest, lowest + 255, shape).astype(dtype),
        role,
        list(scale),
        zero_point,
        axis,
    )


def sparse(segments, indices, shape=(2, 6)):
    """Rows of which some blocks, of two elements each, are stored."""

    def level(extent=0, *lists):
        axis = schema.DimensionMetadataT()
        axis.format, axis.denseSize = len(lists) // 2, extent
        for name, values in zip(["arraySegments", "arrayIndices"], lists, strict=False):
            vars(axis).update(
                {f"{name}Type": schema.SparseIndexVector.Int32Vector, name: schema.Int32VectorT()}
            )
            getattr(axis, name).values = values
        return axis

    layout = schema.SparsityParametersT()
    layout.traversalOrder, layout.blockMap = [0, 1, 2], [1]
    layout.dimMetadata = [level(shape[0]), level(0, segments, indices), level(2)]
    return Tensor(floats(2 * len(indices)), "constant", fields={"shape": list(shape), "sparsity": layout})


def result(dtype=np.float32, scale=None, zero_point=0):
    return Tensor(np.zeros((), dtype), "output", scale and [scale], zero_point)


def options(name, /, **fields):
    table = getattr(schema, f"{name}OptionsT")()
    vars(table).update(fields)
    return table


def stored(tensor, name, buffers):
    record = schema.TensorT()
    record.name, record.shape, record.isVariable = name, list(tensor.array.shape), tensor.role == "variable"
    record.type = getattr(schema.TensorType, tensor.array.dtype.name.upper())
    if tensor.scale:
        record.quantization = schema.QuantizationParametersT()
        record.quantization.scale, record.quantization.quantizedDimension = tensor.scale, tensor.axis
        record.quantization.zeroPoint = [tensor.zero_point] * len(tensor.scale)
    if tensor.role == "constant":
        record.buffer = len(buffers)
        buffers.append(schema.BufferT())
        buffers[-1].data = np.frombuffer(tensor.array.tobytes(), np.uint8)
    vars(record).update(tensor.fields or {})
    return record


def add_subgraph(model, layers):
    """Each layer is (name, operands, options, results). An operand may be None, or an earlier result."""
    model.subgraphs.append(graph := schema.SubGraphT())
    tensors = list(
        {id(t): t for _, operands, _, results in layers for t in [*operands, *results] if t}.values()
    )
    index = {id(tensor): position for position, tensor in enumerate(tensors)}
    graph.tensors = [
        stored(tensor, f"t:{position}", model.buffers) for position, tensor in enumerate(tensors)
    ]
    graph.inputs = [index[id(tensor)] for tensor in tensors if tensor.role == "input"]
    graph.operators = []
    for name, operands, settings, results in layers:
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code.version = 2 if name == "BROADCAST_TO" else 1
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        if isinstance(settings, bytes):
            code.customCode, operator.customOptions = name, list(settings)
        elif name.startswith("STABLEHLO"):
            operator.builtinOptions2 = settings
            operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, type(settings).__name__[:-1])
        elif settings:
            operator.builtinOptions = settings
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(settings).__name__[:-1])
        operator.opcodeIndex = len(model.operatorCodes)
        operator.inputs = [index.get(id(tensor), -1) for tensor in operands]
        graph.outputs = operator.outputs = [index[id(tensor)] for tensor in results]
        model.operatorCodes.append(code)
        graph.operators.append(operator)
    return {f"t:{position}": tensors[position].array for position in graph.inputs}


def write_model(path, layers, *subgraphs, edit=None):
    """Returns the arrays of the inputs. `edit` may change the model before it is written."""
    model = schema.ModelT()
    model.version, model.subgraphs, model.buffers, model.operatorCodes = 3, [], [schema.BufferT()], []
    inputs = [add_subgraph(model, own) for own in [layers, *subgraphs]]
    if edit:
        edit(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return inputs[0]


def write_loop(path, trips):
    """Counts from 0 up to `trips`."""
    return write_model(
        path,
        [
            layer(
                "WHILE",
                [ints([0])],
                options("While", condSubgraphIndex=1, bodySubgraphIndex=2),
                result(np.int32),
            )
        ],
        [layer("LESS", [ints([0], "input"), ints([trips])], None, result(bool))],
        [layer("ADD", [ints([0], "input"), ints([1])], options("Add"), result(np.int32))],
    )


def layer(name, operands, settings=None, *results):
    return name, operands, settings, list(results) or [result()]
