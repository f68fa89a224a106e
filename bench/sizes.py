"""Times one package with ranges against packages of fixed size, and against ONNX Runtime.

PYTHONPATH=build/python python -m bench.sizes --target cpu|opencl

All are untuned, and take turns. Every output is compared with ONNX Runtime's, which runs on the CPU and is
timed only beside the CPU target. On a GPU a time includes the copies of the inputs and outputs.
A speed is the median of the rounds' ratios, with their quartiles.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from bench import networks
from bench.product import Product, add_product_arguments

Arrays = dict[str, NDArray[Any]]
Contenders = dict[str, Callable[[], float]]
PACKAGES = ("ranges", "fixed")
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Work:
    model: Path
    # The flags that give the ranges.
    ranges: list[str]
    # The inputs of each size, by its name.
    sizes: dict[str, Arrays]
    # The flags that a package of one size needs.
    bounds: list[str] = field(default_factory=list)
    tolerance: float = TOLERANCE


def downloaded(repository: str, name: str, folder: Path) -> Path:
    """A copy in the folder serves a machine that has no network."""
    if (folder / Path(name).name).exists():
        return folder / Path(name).name
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, name))


def minilm(folder: Path) -> Work:
    def sentences(batch: int, length: int) -> Arrays:
        ids = np.random.default_rng(length).integers(1000, 20000, (batch, length))
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    sizes = {f"{b}x{n}": sentences(b, n) for b, n in [(1, 5), (1, 32), (1, 128), (1, 512), (8, 100)]}
    model = downloaded("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", folder)
    return Work(model, ["--shape", "input_ids=1..8x1..512"], sizes)


def convolutional(name: str, folder: Path) -> Work:
    model = networks.make_network(name)
    for axis, symbol in (2, "height"), (3, "width"):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = symbol
    onnx.save(model, folder / f"{name}.onnx")
    sizes = {
        f"{h}x{w}": {networks.INPUT: np.random.default_rng(h).standard_normal((1, 3, h, w), np.float32)}
        for h, w in [(96, 96), (224, 224), (251, 333), (480, 640)]
    }
    return Work(folder / f"{name}.onnx", ["--shape", f"{networks.INPUT}=1x3x32..640x32..640"], sizes)


def piper(folder: Path) -> Work:
    """With no noise, as ONNX Runtime draws other numbers. The waveform magnifies rounding errors."""

    def sentence(length: int) -> Arrays:
        phonemes = np.random.default_rng(length).integers(14, 60, (1, length)) * (np.arange(length) % 2)
        return {
            "input": phonemes,
            "input_lengths": np.array([length]),
            "scales": np.array([0, 1, 0], np.float32),
        }

    model = downloaded("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", folder)
    bounds = ["--shape", "/Range_output_0=1..2000"]
    sizes = {f"{length} phonemes": sentence(length) for length in (15, 61, 201)}
    return Work(model, ["--shape", "input=1x1..512", *bounds], sizes, bounds, tolerance=1e-3)


def lstm(folder: Path, width: int = 512) -> Work:
    random = np.random.default_rng(0)
    shapes = {"w": (1, 4 * width, width), "r": (1, 4 * width, width), "b": (1, 8 * width)}
    graph = helper.make_graph(
        [helper.make_node("LSTM", ["x", *shapes], ["y"], hidden_size=width)],
        "lstm",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["steps", 1, width])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(random.standard_normal(s, np.float32) / 32, n) for n, s in shapes.items()],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8),
        folder / "lstm.onnx",
    )
    sizes = {f"{n} steps": {"x": random.standard_normal((n, 1, width), np.float32)} for n in (20, 200, 2000)}
    return Work(folder / "lstm.onnx", ["--shape", f"x=1..2000x1x{width}"], sizes)


WORKS: dict[str, Callable[[Path], Work]] = {
    "minilm": minilm,
    "resnet18": partial(convolutional, "resnet18"),
    "mobilenet_v2": partial(convolutional, "mobilenet_v2"),
    "piper": piper,
    "lstm": lstm,
}


def compile_to(package: Path, product: Product, work: Work, flags: list[str]) -> str:
    start = time.perf_counter()
    product.call("compile", work.model, "--target", product.target, *flags, "-o", package)
    size = package.stat().st_size / work.model.stat().st_size
    return f"compiled in {time.perf_counter() - start:.1f} s to {size:.3f} of the model's size"


def time_calls(call: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times[1:])


def contenders_for(
    product: Product, peer: onnxruntime.InferenceSession, inputs: Arrays, seconds: float
) -> Contenders:
    """In this process, so that the rounds can be short beside a shared host's changes of pace."""
    import tilewright

    def time_peer() -> float:
        milliseconds = time_calls(partial(peer.run, None, inputs), seconds)
        # Its threads spin for a while after a run, and would slow the next contender.
        time.sleep(0.06)
        return milliseconds

    contenders: Contenders = {}
    for name in PACKAGES:
        package = tilewright.Package.load(product.home / name)
        session = tilewright.Session(package, threads=product.threads, device=product.device or "")
        contenders[name] = partial(time_calls, partial(session.run, inputs), seconds)
    return contenders | {"ONNX Runtime": time_peer} if product.on_cpu else contenders


def compare(work: Work, inputs: Arrays, product: Product, arguments: argparse.Namespace) -> dict[str, Any]:
    """The package with ranges is compiled already."""
    arrays, outputs = product.home / "inputs.npz", product.home / "outputs.npz"
    np.savez(arrays, allow_pickle=False, **inputs)
    shapes = [f"--shape={name}={'x'.join(map(str, array.shape))}" for name, array in inputs.items()]
    result: dict[str, Any] = {
        "fixed_package": compile_to(product.home / "fixed", product, work, shapes + work.bounds)
    }
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = product.threads
    peer = onnxruntime.InferenceSession(work.model, options, providers=["CPUExecutionProvider"])
    expected = peer.run(None, inputs)[0]
    for name in PACKAGES:
        product.call("run", product.home / name, "--input", arrays, "-o", outputs)
        error = np.abs(np.load(outputs)[peer.get_outputs()[0].name] - expected).max() / np.abs(expected).max()
        if not error <= work.tolerance:
            raise SystemExit(f"the package with {name} sizes is off by {error:.1e}")
        result["error"] = max(result.get("error", 0), float(error))

    contenders = contenders_for(product, peer, inputs, arguments.seconds)
    rounds = [[measure() for measure in contenders.values()] for _ in range(arguments.rounds)]
    result["milliseconds"] = dict(zip(contenders, np.transpose(rounds).tolist(), strict=True))
    return result


def describe(result: dict[str, Any]) -> str:
    times = result["milliseconds"]
    text = f"{statistics.median(times['ranges']):.3f} ms, error {result['error']:.0e}"
    for name in list(times)[1:]:
        speeds = np.divide(times[name], times["ranges"])
        low, middle, high = np.quantile(speeds, [0.25, 0.5, 0.75])
        text += f"; against {name} {middle:.2f}x ({low:.2f}-{high:.2f})"
    return f"{text}; fixed {result['fixed_package']}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_product_arguments(parser)
    parser.add_argument("--works", nargs="+", choices=WORKS, default=list(WORKS))
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--seconds", type=float, default=0.04, help="of each contender in each round")
    parser.add_argument("--folder", type=Path, help="for the models and packages (default: a temporary one)")
    arguments = parser.parse_args()
    results: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as temporary:
        product = Product.from_arguments(arguments, arguments.folder or Path(temporary))
        product.home.mkdir(exist_ok=True)
        print(product.describe_hardware())
        for name in arguments.works:
            work = WORKS[name](product.home)
            print(f"{name}: {compile_to(product.home / 'ranges', product, work, work.ranges)}", flush=True)
            for size, inputs in work.sizes.items():
                results[f"{name} {size}"] = result = compare(work, inputs, product, arguments)
                print(f"  {size}: {describe(result)}", flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
