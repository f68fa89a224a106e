"""The works that are compared, and how each is made."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from bench.networks import INPUT, NETWORKS, OUTPUT, Builder, finish, make_input, make_network
from bench.work import Arrays, Kind, Work, load_arrays

PUBLIC_MODELS = Path(__file__).resolve().parents[2] / "shared" / "models"


def onnxruntime_options(has_vnni: bool = False) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    # Without this rewrite, its integer sums saturate on processors that lack VNNI, and its answers are wrong.
    # With VNNI they are right, and three times as fast without it.
    options.add_session_config_entry("session.x64quantprecision", "0" if has_vnni else "1")
    return options


def onnxruntime_session(model: Path, options: Any) -> Any:
    onnxruntime.disable_telemetry_events()
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run_onnxruntime(session: Any, inputs: Arrays) -> Arrays:
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def expected_outputs(model: Path, inputs: Arrays, kind: Kind = Kind.FLOAT) -> Arrays:
    """The answer of the format's own runtime, with its delegates or its rewrites of float graphs off."""
    if model.suffix == ".tflite":
        from bench.tflite import plain_outputs

        return plain_outputs(model, inputs)
    options = onnxruntime_options()
    if kind != Kind.QUANTISED:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return run_onnxruntime(onnxruntime_session(model, options), inputs)


def work_in(folder: Path, name: str, kind: Kind, suffix: str = ".onnx") -> Work:
    return Work(name, kind, *(folder / f"{name}{end}" for end in (suffix, ".npz", ".expected.npz")))


def save_work(
    name: str, kind: Kind, model: bytes, inputs: Arrays, folder: Path, suffix: str = ".onnx"
) -> Work:
    work = work_in(folder, name, kind, suffix)
    work.model.write_bytes(model)
    np.savez(work.inputs_file, allow_pickle=False, **inputs)
    np.savez(work.expected_file, allow_pickle=False, **expected_outputs(work.model, inputs, kind))
    return work


def network(name: str, folder: Path) -> Work:
    return save_work(name, Kind.FLOAT, make_network(name).SerializeToString(), {INPUT: make_input()}, folder)


def exported(name: str, folder: Path) -> Work:
    # An export is slow. Its expected outputs are written last.
    if (kept := work_in(folder, name, Kind.FLOAT)).expected_file.exists():
        return kept
    from bench import zoo

    module, inputs = zoo.make_network(name)
    arrays: Arrays = {key: tensor.numpy() for key, tensor in inputs.items()}
    return save_work(name, Kind.FLOAT, zoo.export(module, inputs), arrays, folder)


def minilm(name: str, folder: Path) -> Work:
    from huggingface_hub import hf_hub_download

    model = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")).read_bytes()
    tokens = np.random.default_rng(0).integers(1000, 30000, (1, 128))
    inputs: Arrays = {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": 0 * tokens,
    }
    return save_work(name, Kind.FLOAT, model, inputs, folder)


def public(name: str, folder: Path, kind: Kind = Kind.FLOAT) -> Work:
    source = PUBLIC_MODELS / name
    model = next(source.glob("model.*"), None)
    if model is None:
        raise FileNotFoundError(f"{source} holds no model")
    return save_work(name, kind, model.read_bytes(), load_arrays(source / "inputs.npz"), folder, model.suffix)


def convolution(name: str, folder: Path) -> Work:
    shape = (32, 128, 28, 28)
    builder = Builder(None, seed=0)
    weights = builder.parameter("weight", (128, 128, 3, 3), 0, (128 * 9) ** -0.5)
    builder.node("Conv", OUTPUT, [INPUT, weights], kernel_shape=[3, 3], pads=[1] * 4)
    inputs: Arrays = {INPUT: np.random.default_rng(1).standard_normal(shape, dtype=np.float32)}
    return save_work(
        name, Kind.OPERATOR, finish(builder, name, shape, shape).SerializeToString(), inputs, folder
    )


def sgemm(name: str, folder: Path) -> Work:
    """Both matrices are inputs, so that nobody packs one ahead of time."""
    shape = (4096, 4096)
    builder = Builder(None, seed=0)
    builder.node("MatMul", OUTPUT, [INPUT, "right"])
    model = finish(builder, name, shape, shape)
    model.graph.input.append(helper.make_tensor_value_info("right", onnx.TensorProto.FLOAT, shape))
    random = np.random.default_rng(0)
    inputs: Arrays = {key: random.standard_normal(shape, dtype=np.float32) for key in (INPUT, "right")}
    return save_work(name, Kind.OPERATOR, model.SerializeToString(), inputs, folder)


def quantised_by_onnxruntime(name: str, folder: Path) -> Work:
    """A float work's name, then -int8 or -q4. Networks are calibrated; MiniLM is quantised as it runs."""
    from bench import ort_quantisers

    source, _, form = name.rpartition("-")
    original, result = make_work(source, folder), folder / f"{name}.onnx"
    if form == "q4":
        ort_quantisers.in_blocks(original.model, result)
    elif source in NETWORKS:
        ort_quantisers.static_int8(original.model, [original.inputs()], result)
    else:
        ort_quantisers.dynamic_int8(original.model, result)
    return save_work(name, Kind.QUANTISED, result.read_bytes(), original.inputs(), folder)


def float_version(work: Work, folder: Path) -> Work:
    from bench.dequantise import dequantise_onnx, dequantise_tflite

    if WORKS[work.name] is quantised_by_onnxruntime:
        original = make_work(work.name.rpartition("-")[0], folder)
        return replace(original, name=f"{work.name}-float")
    model, inputs = (dequantise_tflite if work.is_tflite else dequantise_onnx)(work.model, work.inputs())
    return save_work(f"{work.name}-float", Kind.FLOAT, model, inputs, folder, work.model.suffix)


Makers = dict[str, Callable[[str, Path], Work]]

FLOAT_MODELS: Makers = {
    **dict.fromkeys(NETWORKS, network),
    "minilm": minilm,
    **dict.fromkeys(["yolox-nano-nms", "selfie-segmentation-tf2onnx", "palm-detection-lite-fp16"], public),
}
QUANTISED_MODELS: Makers = dict.fromkeys(
    ["resnet8-int8", "ssd-mobilenet-v1-uint8", "shufflenet-v2-int8"], partial(public, kind=Kind.QUANTISED)
) | dict.fromkeys(
    [*(f"{name}-int8" for name in (*NETWORKS, "minilm")), "minilm-q4"], quantised_by_onnxruntime
)
OPERATORS: Makers = {"conv3x3": convolution, "sgemm": sgemm}
EXPORTED: Makers = dict.fromkeys(
    [
        "resnet50_batch16",
        "efficientnet_b0",
        "regnet_y_800mf",
        "densenet121",
        "convnext_tiny",
        "vit_b_16",
        "swin_t",
        "bert_encoder",
        "whisper_encoder",
        "llama_token",
        "llama_prompt",
    ],
    exported,
)
WORKS = FLOAT_MODELS | EXPORTED | QUANTISED_MODELS | OPERATORS
GROUPS: dict[str, Iterable[str]] = {
    "networks": NETWORKS,
    "zoo": [*NETWORKS, *EXPORTED],
    "float": FLOAT_MODELS,
    "quantised": QUANTISED_MODELS,
    "operators": OPERATORS,
}


def make_work(name: str, folder: Path) -> Work:
    return WORKS[name](name, folder)
