"""Runs a TFLite model in LiteRT."""

from pathlib import Path
from typing import Any

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from bench.work import Arrays


def run(interpreter: Any, inputs: Arrays) -> Arrays:
    for port in interpreter.get_input_details():
        interpreter.resize_tensor_input(port["index"], inputs[port["name"]].shape)
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], inputs[port["name"]])
    interpreter.invoke()
    return {port["name"]: interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()}


def plain_outputs(model: Path, inputs: Arrays) -> Arrays:
    return run(Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF), inputs)
