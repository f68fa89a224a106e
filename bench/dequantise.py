"""Float versions of quantised models: the same layers, on the real numbers that the integers stand for."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from bench.work import Arrays


def real_values(steps: NDArray[Any], scale: Any, zero_point: Any, axis: int) -> NDArray[np.float32]:
    shape = [-1 if index == axis % steps.ndim else 1 for index in range(steps.ndim)]
    centred = steps.astype(np.float64) - np.reshape(zero_point, shape)
    values: NDArray[np.float32] = (centred * np.reshape(scale, shape)).astype(np.float32)
    return values


def restore_activation(options: Any, output: Any) -> None:
    """The converter drops a Relu or a Relu6 where saturating does the same."""
    rule, activations = output.quantization, schema.ActivationFunctionType
    if getattr(options, "fusedActivationFunction", None) != activations.NONE:
        return
    if rule.zeroPoint[0] == (0 if output.type == schema.TensorType.UINT8 else -128):
        ends_at_six = np.isclose(255 * rule.scale[0], 6, rtol=1e-2)
        options.fusedActivationFunction = activations.RELU6 if ends_at_six else activations.RELU


def dequantise_tflite(path: Path, inputs: Arrays) -> tuple[bytes, Arrays]:
    """For models that are integer from their inputs on."""
    integers = {schema.TensorType.INT8: "i1", schema.TensorType.UINT8: "u1", schema.TensorType.INT32: "<i4"}
    model = flatbuffer_utils.read_model_with_mutable_tensors(path)
    graph, inputs = model.subgraphs[0], dict(inputs)
    for operator in graph.operators:
        restore_activation(operator.builtinOptions, graph.tensors[operator.outputs[0]])
    for tensor in graph.tensors:
        rule = tensor.quantization
        if tensor.type not in integers or rule is None or rule.scale is None:
            continue
        name, buffer = bytes(tensor.name).decode(), model.buffers[tensor.buffer]
        if name in inputs:
            inputs[name] = real_values(inputs[name], rule.scale, rule.zeroPoint, 0)
        elif buffer.data is not None and len(buffer.data) > 0:
            steps = np.frombuffer(bytes(buffer.data), integers[tensor.type]).reshape(tensor.shape)
            values = real_values(steps, rule.scale, rule.zeroPoint, rule.quantizedDimension)
            buffer.data = values.ravel().view(np.uint8)
        tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model)), inputs


def dequantise_onnx(path: Path, inputs: Arrays) -> tuple[bytes, Arrays]:
    """For models in the QOperator form whose inputs and outputs are float."""
    model = onnx.load(path)
    constants: Arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    aliases: dict[str, str] = {}
    nodes = []
    for node in model.graph.node:
        names = [aliases.get(name, name) for name in node.input]
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            aliases[node.output[0]] = names[0]
            continue
        op, operands, is_rectified = node.op_type.removeprefix("QLinear"), names, False
        if op != node.op_type:
            operands = [names[0], names[3], *names[8:]]
            steps, scale, zero_point = (constants[name] for name in names[3:6])
            constants[names[3]] = real_values(steps, scale, zero_point, 0 if op == "Conv" else -1)
            for bias in names[8:]:
                constants[bias] = real_values(constants[bias], scale * constants[names[1]], 0, 0)
            # The quantiser drops a Relu where saturating does the same.
            is_rectified = constants[names[7]] == np.iinfo(constants[names[7]].dtype).min
        outputs = [f"{node.output[0]}.sum"] if is_rectified else node.output
        nodes.append(helper.make_node(op, operands, outputs, node.name))
        nodes[-1].attribute.extend(node.attribute)
        if is_rectified:
            nodes.append(helper.make_node("Relu", outputs, node.output))
    for output in model.graph.output:
        output.name = aliases.get(output.name, output.name)
    used = {name for node in nodes for name in node.input}
    weights = [numpy_helper.from_array(values, name) for name, values in constants.items() if name in used]
    graph = helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, weights)
    opsets = [opset for opset in model.opset_import if not opset.domain]
    return helper.make_model(
        graph, opset_imports=opsets, ir_version=model.ir_version
    ).SerializeToString(), inputs
