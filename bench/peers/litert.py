"""LiteRT with its XNNPACK delegate. Copying the inputs and outputs is left out of its time."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from bench.contenders import Contender, checked, median_ms
from bench.peers import Setting
from bench.works import Arrays, Work


def run(interpreter: Any, inputs: Arrays) -> Arrays:
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], inputs[port["name"]])
    interpreter.invoke()
    return {port["name"]: interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()}


def plain_outputs(model: Path, inputs: Arrays) -> Arrays:
    return run(Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF), inputs)


def contenders(work: Work, setting: Setting) -> list[Contender]:
    inputs = work.inputs()

    def start() -> Any:
        return Interpreter(str(work.model), num_threads=setting.threads)

    def time_round(seconds: float) -> float:
        interpreter = start()
        run(interpreter, inputs)
        return median_ms(interpreter.invoke, seconds)

    name = f"LiteRT {version('ai-edge-litert')} with XNNPACK"
    return [Contender(checked(name, work, run(start(), inputs)), time_round)]
