"""PyTorch with cuDNN and cuBLAS. Inputs stay on the GPU, and a run is timed to its completion."""

import copy
from collections.abc import Callable
from typing import Any

import onnx
import torch
import torchvision
from onnx import numpy_helper
from torch.fx.experimental.optimization import fuse

from bench import zoo
from bench.accuracy import FP32_TOLERANCE, TENSOR_CORE_TOLERANCE
from bench.contenders import Contender, checked, median_ms
from bench.networks import OUTPUT
from bench.peers import Setting
from bench.work import Arrays, Work
from bench.works import EXPORTED

# Enough to tell the better memory format.
GLANCE_SECONDS = 0.2


class MatMul(torch.nn.Module):  # type: ignore[misc]
    def forward(self, left: Any, right: Any) -> Any:
        return left @ right


def load_module(work: Work) -> Any:
    if work.name == "sgemm":
        return MatMul()
    if work.name in EXPORTED:
        return zoo.make_network(work.name)[0]
    weights = {
        tensor.name: numpy_helper.to_array(tensor) for tensor in onnx.load(work.model).graph.initializer
    }
    if work.name == "conv3x3":
        outputs, inputs = weights["weight"].shape[:2]
        module = torch.nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    else:
        module = torchvision.models.get_model(work.name, weights=None)
    for name, tensor in module.state_dict().items():
        if not name.endswith("num_batches_tracked"):
            tensor.copy_(torch.tensor(weights[name]))
    return module.eval().requires_grad_(False)


def with_norms_folded(module: Any) -> Any:
    return (
        fuse(module) if any(isinstance(layer, torch.nn.BatchNorm2d) for layer in module.modules()) else module
    )


def allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = allowed
    torch.backends.cuda.matmul.allow_tf32 = allowed


def to_completion(launch: Callable[[], object], seconds: float) -> float:
    def run() -> None:
        launch()
        torch.cuda.synchronize()

    return median_ms(run, seconds)


def eager(work: Work, module: Any, inputs: list[Any]) -> Contender:
    on_device = copy.deepcopy(module).cuda()

    def time_round(seconds: float) -> float:
        allow_tf32(False)
        with torch.inference_mode():
            return to_completion(lambda: on_device(*inputs), seconds)

    allow_tf32(False)
    outputs = {OUTPUT: on_device(*inputs).cpu().numpy()}
    return Contender(checked("PyTorch eager, TF32 off", work, outputs), time_round)


class Replay:
    """A module captured as a CUDA graph, with the weights and the inputs whose memory the graph reads."""

    def __init__(
        self, module: Any, inputs: list[Any], dtype: Any, memory_format: Any, mode: str | None = None
    ) -> None:
        """`mode` is that of torch.compile, if it is to be used."""
        self._module = copy.deepcopy(module).to("cuda", dtype).to(memory_format=memory_format)
        if mode:
            self._module = torch.compile(self._module, mode=mode)
        self._inputs = [
            tensor.to(dtype).contiguous(memory_format=memory_format) if tensor.is_floating_point() else tensor
            for tensor in inputs
        ]
        # cuDNN picks its algorithms in the first runs, which must come before the capture, on a side stream.
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                self._module(*self._inputs)
        torch.cuda.synchronize()
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._output = self._module(*self._inputs)

    def time_round(self, seconds: float) -> float:
        return to_completion(self._graph.replay, seconds)

    def outputs(self) -> Arrays:
        self._graph.replay()
        return {OUTPUT: self._output.float().cpu().numpy()}


def replayed(label: str, work: Work, module: Any, inputs: list[Any], dtype: Any, tf32: bool) -> Contender:
    allow_tf32(tf32)
    formats = {"": torch.contiguous_format}
    if inputs[0].ndim == 4:
        formats = {", NCHW": torch.contiguous_format, ", NHWC": torch.channels_last}
    replays = {name: Replay(module, inputs, dtype, value) for name, value in formats.items()}
    best = min(replays, key=lambda name: replays[name].time_round(GLANCE_SECONDS))
    tolerance = TENSOR_CORE_TOLERANCE if tf32 or dtype != torch.float32 else FP32_TOLERANCE
    row = checked(f"PyTorch CUDA graph, {label}{best}", work, replays[best].outputs(), tolerance)
    return Contender(row, replays[best].time_round)


def prepare(work: Work) -> tuple[Any, list[Any]]:
    """The module, and its inputs on the device."""
    if not torch.cuda.is_available():
        raise RuntimeError(
            "PyTorch finds no CUDA device; `--peers onnxruntime` compares with the CPU instead"
        )
    cudnn = torch.backends.cudnn.version()
    print(f"  PyTorch {torch.__version__} with cuDNN {cudnn} on {torch.cuda.get_device_name()}", flush=True)
    torch.backends.cudnn.benchmark = True
    return load_module(work), [torch.tensor(array).cuda() for array in work.inputs().values()]


def contenders(work: Work, setting: Setting) -> list[Contender]:
    """The first has our precision and batch norms folded, and is a CUDA graph in its better memory format."""
    module, inputs = prepare(work)
    folded = with_norms_folded(module)
    if setting.precision == "fp16":
        return [replayed("fp16", work, folded, inputs, torch.float16, tf32=False)]
    return [
        replayed("TF32 off", work, folded, inputs, torch.float32, tf32=False),
        eager(work, module, inputs),
        replayed("TF32", work, folded, inputs, torch.float32, tf32=True),
        replayed("fp16", work, folded, inputs, torch.float16, tf32=False),
    ]
