"""OpenVINO on the CPU, set for latency and held to fp32."""

import importlib
import sys
from functools import partial

from bench.contenders import Contender, checked, median_ms
from bench.peers import Setting
from bench.work import Work

# Importing OpenVINO reports to its makers, unless this module cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
openvino = importlib.import_module("openvino")


def contenders(work: Work, setting: Setting) -> list[Contender]:
    inputs, core = work.inputs(), openvino.Core()
    model = core.read_model(work.model)
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    options = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": setting.threads,
        # Without it, two hardware threads of one core would count as one.
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(model, "CPU", options).create_infer_request()
    request.infer(inputs)
    outputs = {name: request.get_tensor(name).data.copy() for name in work.expected()}
    row = checked(f"OpenVINO {openvino.__version__.partition('-')[0]}", work, outputs)
    return [Contender(row, partial(median_ms, partial(request.infer, share_outputs=True)))]
