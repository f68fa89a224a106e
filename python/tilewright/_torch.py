"""PyTorch modules, through PyTorch's own ONNX exporter."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tilewright._core import Graph, load


def from_torch(
    module: Any,
    example_inputs: Any,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
) -> Graph:
    """The graph of an `nn.Module` or a TorchScript module, in evaluation mode, for the examples' shapes.

    `example_inputs` is one tensor or a sequence of them. Without names, the exporter chooses them.
    """
    import torch

    arguments = (example_inputs,) if isinstance(example_inputs, torch.Tensor) else tuple(example_inputs)
    # The newer exporter cannot read TorchScript, and the older one no longer learns new operators.
    exporter: dict[str, Any] = {"dynamo": True, "verbose": False}
    if isinstance(module, torch.jit.ScriptModule):
        exporter = {"dynamo": False}
    modes = {part: part.training for part in module.modules() if hasattr(part, "training")}
    with tempfile.TemporaryDirectory() as folder:
        # A file, since the weights of a large model go into others beside it.
        path = Path(folder) / "model.onnx"
        try:
            module.eval()
            names = {"input_names": input_names, "output_names": output_names}
            torch.onnx.export(module, arguments, str(path), opset_version=18, **names, **exporter)
        finally:
            for part, training in modes.items():
                part.training = training
        return load(path)
