"""Compiles, tunes and checks neural networks for CPUs and OpenCL GPUs.

graph = tilewright.load("resnet50.onnx")
session = tilewright.Session(tilewright.compile(graph, "opencl"))
outputs = session.run({"data": image})
"""

import sys

from tilewright import litert, te
from tilewright._core import (
    CheckReport,
    DeviceError,
    Error,
    Graph,
    GraphBuilder,
    InputError,
    InternalError,
    Kernel,
    Package,
    Records,
    Session,
    Term,
    TunedKernel,
    TuneResult,
    check,
    compile,
    join_entries,
    load,
    ops,
    tune,
)
from tilewright._core import version as __version__
from tilewright._torch import from_torch

# So that `from tilewright.ops import conv` works.
sys.modules["tilewright.ops"] = ops

__all__ = [
    "CheckReport",
    "DeviceError",
    "Error",
    "Graph",
    "GraphBuilder",
    "InputError",
    "InternalError",
    "Kernel",
    "Package",
    "Records",
    "Session",
    "Term",
    "TuneResult",
    "TunedKernel",
    "__version__",
    "check",
    "compile",
    "from_torch",
    "join_entries",
    "litert",
    "load",
    "ops",
    "te",
    "tune",
]
