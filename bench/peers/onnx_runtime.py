"""ONNX Runtime on the CPU, with all its graph optimisations."""

import onnxruntime

from bench.contenders import Contender, checked, median_ms
from bench.peers import Setting
from bench.work import Work
from bench.works import onnxruntime_options, onnxruntime_session, run_onnxruntime


def contenders(work: Work, setting: Setting) -> list[Contender]:
    inputs = work.inputs()
    options = onnxruntime_options(setting.has_vnni)
    options.intra_op_num_threads = setting.threads
    # Told the shapes, as we are, it folds more.
    for port in onnxruntime_session(work.model, options).get_inputs():
        for dimension, extent in zip(port.shape, inputs[port.name].shape, strict=True):
            if isinstance(dimension, str):
                options.add_free_dimension_override_by_name(dimension, extent)

    def time_round(seconds: float) -> float:
        # A session lasts for one round, so that its spinning threads take no core from the next contender.
        session = onnxruntime_session(work.model, options)
        return median_ms(lambda: session.run(None, inputs), seconds)

    outputs = run_onnxruntime(onnxruntime_session(work.model, options), inputs)
    return [Contender(checked(f"ONNX Runtime {onnxruntime.__version__}", work, outputs), time_round)]
