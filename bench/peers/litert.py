"""LiteRT with its XNNPACK delegate. Copying the inputs and outputs is left out of its time."""

from importlib.metadata import version
from typing import Any

from ai_edge_litert.interpreter import Interpreter

from bench.contenders import Contender, checked, median_ms
from bench.peers import Setting
from bench.tflite import run
from bench.work import Work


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
