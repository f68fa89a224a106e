"""Exports a decoder of transformers to ONNX with a growing cache, and loads it with that cache as state."""

import warnings
from pathlib import Path
from typing import Any

import torch
from transformers import DynamicCache

import tilewright

PARTS = ("key", "value")


def cache_from(tensors: tuple[Any, ...]) -> Any:
    cache = DynamicCache()
    for layer, (keys, values) in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
        cache.update(keys, values, layer)
    return cache


def tensors_of(cache: Any) -> list[Any]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def positions_and_mask(ids: Any, past: Any) -> tuple[Any, Any]:
    """Both follow from the lengths, so that a run needs no input but its tokens."""
    start = past.shape[2]
    positions = torch.arange(ids.shape[1]) + start
    hidden = torch.arange(start + ids.shape[1])[None] > positions[:, None]
    return positions[None], torch.where(hidden, -torch.inf, 0.0)[None, None]


class Step(torch.nn.Module):  # type: ignore[misc]
    """Only the last token goes through the vocabulary, and the likeliest next one is chosen in the model."""

    def __init__(self, model: Any, gives_logits: bool = True) -> None:
        super().__init__()
        self.model, self.gives_logits = model, gives_logits

    def forward(self, ids: Any, *past: Any) -> tuple[Any, ...]:
        positions, mask = positions_and_mask(ids, past[0])
        cache = cache_from(past)
        logits = self.model(
            ids, position_ids=positions, attention_mask=mask, past_key_values=cache, logits_to_keep=1
        ).logits
        results = [logits.argmax(-1), logits] if self.gives_logits else [logits.argmax(-1)]
        return *results, *tensors_of(cache)


def cache_names(prefix: str, layers: int) -> list[str]:
    return [f"{prefix}.{layer}.{part}" for layer in range(layers) for part in PARTS]


def export(module: Any, inputs: dict[str, Any], outputs: list[str], path: Path, cache: str = "past") -> None:
    """The length of `input_ids` stays open, and that of the inputs whose names start with `cache`."""
    lengths = {name: {2: cache} for name in inputs if name.startswith(cache)} | {"input_ids": {1: "tokens"}}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: axes for name, axes in lengths.items() if name in inputs},
            opset_version=17,
            dynamo=False,
        )


def export_decoder(model: Any, path: Path, logits: bool = True) -> tuple[int, int]:
    """Returns the heads of the cache, and the size of each. Without `logits` a run gives only its token."""
    with torch.no_grad():
        past = tensors_of(model(torch.zeros(1, 2, dtype=torch.long)).past_key_values)
    names = cache_names("past_key_values", len(past) // 2)
    inputs = {"input_ids": torch.zeros(1, 3, dtype=torch.long)} | dict(zip(names, past, strict=True))
    results = ["next_token", "logits"] if logits else ["next_token"]
    export(Step(model, logits), inputs, [*results, *cache_names("present", len(past) // 2)], path)
    return past[0].shape[1], past[0].shape[3]


def load_decoder(path: Path, head: tuple[int, int], prompt: int, context: int) -> tilewright.Graph:
    shapes = {"input_ids": (1, (1, prompt)), "past*": (1, head[0], (0, context), head[1])}
    return tilewright.load(path, shapes=shapes, state={"past_key_values.*": "present.*"})
