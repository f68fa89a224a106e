"""PyTorch with cuDNN on an NVIDIA GPU. Inputs stay on the device, and each run is timed to its completion."""

import copy
from collections.abc import Callable
from typing import Any

import onnx
import torch
import torchvision
from onnx import numpy_helper
from torch.fx.experimental.optimization import fuse

from bench.contenders import FP32_TOLERANCE, Contender, median_ms
from bench.networks import Array

# TF32 and fp16 both keep 10 bits of mantissa.
TENSOR_CORE_TOLERANCE = 2e-2


def load_module(network: str, model: onnx.ModelProto) -> Any:
    module = torchvision.models.get_model(network, weights=None).eval()
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for name, tensor in module.state_dict().items():
        if not name.endswith("num_batches_tracked"):
            tensor.copy_(torch.tensor(weights[name]))
    return module.requires_grad_(False)


def allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = allowed
    torch.backends.cuda.matmul.allow_tf32 = allowed


def to_completion(launch: Callable[[], object]) -> float:
    def run() -> None:
        launch()
        torch.cuda.synchronize()

    return median_ms(run)


def eager(module: Any, image: Any) -> Contender:
    on_device = copy.deepcopy(module).cuda()

    def time_round() -> float:
        allow_tf32(False)
        with torch.inference_mode():
            return to_completion(lambda: on_device(image))

    allow_tf32(False)
    return Contender("PyTorch eager, TF32 off", on_device(image).cpu().numpy(), time_round)


class Replay:
    """A module captured as a CUDA graph, with the weights and the input whose memory the graph reads."""

    def __init__(self, module: Any, image: Any, dtype: Any, memory_format: Any) -> None:
        self._module = copy.deepcopy(module).to("cuda", dtype).to(memory_format=memory_format)
        self._image = image.to(dtype).contiguous(memory_format=memory_format)
        # cuDNN picks its algorithms in the first runs, which must come before the capture, on a side stream.
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                self._module(self._image)
        torch.cuda.synchronize()
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._output = self._module(self._image)

    def time_round(self) -> float:
        return to_completion(self._graph.replay)

    def output(self) -> Array:
        self._graph.replay()
        output: Array = self._output.float().cpu().numpy()
        return output


def replayed(label: str, module: Any, image: Any, dtype: Any, tf32: bool) -> Contender:
    allow_tf32(tf32)
    formats = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}
    replays = {name: Replay(module, image, dtype, value) for name, value in formats.items()}
    best = min(replays, key=lambda name: replays[name].time_round())
    tolerance = TENSOR_CORE_TOLERANCE if tf32 or dtype != torch.float32 else FP32_TOLERANCE
    name = f"PyTorch CUDA graph, {label}, {best}"
    return Contender(name, replays[best].output(), replays[best].time_round, tolerance)


def torch_contenders(network: str, model: onnx.ModelProto, image: Array) -> list[Contender]:
    """The peer first: batch norm folded, TF32 off, replayed as a graph in its better memory format."""
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no CUDA device; --peer onnxruntime compares with the CPU instead")
    torch.backends.cudnn.benchmark = True
    module = load_module(network, model)
    folded = fuse(module)
    on_device = torch.tensor(image).cuda()
    return [
        replayed("TF32 off", folded, on_device, torch.float32, tf32=False),
        eager(module, on_device),
        replayed("TF32", folded, on_device, torch.float32, tf32=True),
        replayed("fp16", folded, on_device, torch.float16, tf32=False),
    ]


def describe_torch() -> str:
    cudnn = torch.backends.cudnn.version()
    return f"PyTorch {torch.__version__} with cuDNN {cudnn} on {torch.cuda.get_device_name()}"
