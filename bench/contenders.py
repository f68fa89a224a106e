"""What the benchmarks time: a compiled package, and ONNX Runtime."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from bench.networks import INPUT, OUTPUT, Array
from bench.product import Product

FP32_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Contender:
    name: str
    output: Array
    # One round: warms up, then returns the median of many runs, in milliseconds.
    time_round: Callable[[], float]
    tolerance: float = FP32_TOLERANCE


def median_ms(run: Callable[[], object], seconds: float = 1.0) -> float:
    """The median wall time of `run`, after warming up for a fifth as long."""
    times: list[float] = []
    for duration in (seconds / 5, seconds):
        times.clear()
        end = time.perf_counter() + duration
        while len(times) < 3 or time.perf_counter() < end:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def package_contender(name: str, product: Product, package: Path, inputs: Path) -> Contender:
    """On a GPU the time is with the inputs on the device, as it is for the peers."""
    figure = "median_ms" if product.on_cpu else "resident_median_ms"
    outputs = package.with_suffix(".out.npz")
    product.call("run", package, "--input", inputs, "--output", outputs)
    with np.load(outputs) as arrays:
        output = arrays[OUTPUT]
    return Contender(name, output, lambda: product.report("bench", package, "--input", inputs)[figure])


def expected_output(model: Path, image: Array) -> Array:
    """ONNX Runtime's answer with its graph rewrites off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    output: Array = session.run(None, {INPUT: image})[0]
    return output


def onnxruntime_contender(model: Path, image: Array, threads: int) -> Contender:
    def start() -> Callable[[], Array]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return lambda: session.run(None, {INPUT: image})[0]

    # A session lasts for one round, so that its spinning threads take no core from the next contender.
    return Contender(f"ONNX Runtime {onnxruntime.__version__}", start()(), lambda: median_ms(start()))
