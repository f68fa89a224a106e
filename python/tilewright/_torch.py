"""PyTorch modules, through PyTorch's own ONNX exporter."""

import inspect
import tempfile
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from tilewright._core import Graph, load


def _in_order_of_parameters(module: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The exporters name inputs by position, and differ in whether that is the dict's or the function's."""
    schema = getattr(module.forward, "schema", None)
    names = (
        [part.name for part in schema.arguments] if schema else inspect.signature(module.forward).parameters
    )
    return {name: keywords[name] for name in names if name in keywords} | dict(keywords)


def _by_position(schema: Any, keywords: Mapping[str, Any]) -> tuple[Any, ...]:
    parameters = schema.arguments[1:]
    needed = {part.name for part in parameters if not part.has_default_value()}
    if not needed <= keywords.keys() <= {part.name for part in parameters}:
        raise TypeError(f"the inputs {list(keywords)} do not fit the module's {schema}")
    last = max(index for index, part in enumerate(parameters) if part.name in keywords)
    return tuple(keywords.get(part.name, part.default_value) for part in parameters[: last + 1])


def _open_axes(names: Sequence[str], shapes: Mapping[str, Sequence[Any]]) -> dict[str, dict[int, str]]:
    """Axes that have the same range under one pattern get one name."""
    return {
        name: {
            axis: f"extent{index}_{axis}" for axis, extent in enumerate(shape) if not isinstance(extent, int)
        }
        for index, (pattern, shape) in enumerate(shapes.items())
        for name in names
        if name == pattern or fnmatchcase(name, pattern)
    }


def from_torch(
    module: Any,
    example_inputs: Any,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int | tuple[int, int]]] | None = None,
    state: Mapping[str, str] | None = None,
) -> Graph:
    """The graph of an `nn.Module` or a TorchScript module, in evaluation mode, for the examples' shapes.

    `example_inputs` is one tensor, a sequence of them, or a dict of keyword arguments, such as a tokenizer
    gives. A dict's keys name the inputs. Otherwise, without names, the exporter chooses them.

    `shapes` and `state` are as for `load`, and need named inputs. An example's extent that has a range must
    be at least 2.
    """
    import torch

    arguments: tuple[Any, ...] = ()
    keywords: dict[str, Any] = {}
    if isinstance(example_inputs, Mapping):
        keywords = _in_order_of_parameters(module, example_inputs)
        if input_names is None:
            input_names = [name for name, value in keywords.items() if isinstance(value, torch.Tensor)]
    else:
        arguments = (example_inputs,) if isinstance(example_inputs, torch.Tensor) else tuple(example_inputs)
    # The newer exporter cannot read TorchScript, and the older one no longer learns new operators.
    exporter: dict[str, Any] = {"dynamo": True, "verbose": False}
    if isinstance(module, torch.jit.ScriptModule):
        exporter = {"dynamo": False}
        # It takes no keywords for TorchScript.
        if keywords:
            arguments, keywords = _by_position(module.forward.schema, keywords), {}
    if shapes:
        if input_names is None:
            raise TypeError("shapes need input_names, or a dict of inputs")
        exporter["dynamic_axes"] = _open_axes(input_names, shapes)
    modes = {part: part.training for part in module.modules() if hasattr(part, "training")}
    with tempfile.TemporaryDirectory() as folder:
        # A file, since the weights of a large model go into others beside it.
        path = Path(folder) / "model.onnx"
        try:
            module.eval()
            names = {"input_names": input_names, "output_names": output_names}
            torch.onnx.export(
                module, arguments, str(path), kwargs=keywords, opset_version=18, **names, **exporter
            )
        finally:
            for part, training in modes.items():
                part.training = training
        return load(path, shapes=dict(shapes or {}), state=dict(state or {}))
