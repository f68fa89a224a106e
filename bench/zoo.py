"""Networks of many families, by torchvision's and transformers' definitions, with seeded weights."""

import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from bench.networks import INPUT, OUTPUT

Inputs = dict[str, Any]
Network = tuple[Any, Inputs]


class Adapted(torch.nn.Module):  # type: ignore[misc]
    """A module behind a function that takes tensors and gives one."""

    def __init__(self, inner: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.inner, self._call = inner, call

    def forward(self, *inputs: Any) -> Any:
        return self._call(self.inner, *inputs)


def classifier(name: str, batch: int = 1) -> Network:
    import torchvision

    return torchvision.models.get_model(name, weights=None), {INPUT: torch.randn(batch, 3, 224, 224)}


def bert_encoder() -> Network:
    from transformers import BertConfig, BertModel

    encoder = BertModel(BertConfig()).encoder
    return Adapted(encoder, lambda net, x: net(x)[0]), {INPUT: torch.randn(1, 128, 768)}


def whisper_encoder() -> Network:
    from transformers import WhisperConfig, WhisperModel

    encoder = WhisperModel(WhisperConfig()).encoder
    return Adapted(encoder, lambda net, x: net(x)[0]), {INPUT: torch.randn(1, 80, 3000)}


def next_token(model: Any, ids: Any, positions: Any, mask: Any, *past: Any) -> Any:
    from transformers import DynamicCache

    cache = DynamicCache()
    for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
        cache.update(keys, values, layer)
    result = model(ids, position_ids=positions, attention_mask=mask, past_key_values=cache, logits_to_keep=1)
    return result.logits


def language_model(tokens: int, past: int) -> Network:
    """It has the shape of SmolLM2-135M."""
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    )
    inputs = {
        INPUT: torch.randint(config.vocab_size, (1, tokens)),
        "positions": torch.arange(past, past + tokens)[None],
        "mask": torch.full((1, 1, tokens, past + tokens), -torch.inf).triu(past + 1),
    }
    for index in range(2 * config.num_hidden_layers if past else 0):
        inputs[f"past{index}"] = torch.randn(1, config.num_key_value_heads, past, 64)
    return Adapted(LlamaForCausalLM(config), next_token), inputs


# Any other name is one of torchvision's classifiers.
MAKERS: dict[str, Callable[[], Network]] = {
    "resnet50_batch16": partial(classifier, "resnet50", 16),
    "bert_encoder": bert_encoder,
    "whisper_encoder": whisper_encoder,
    "llama_token": partial(language_model, 1, 255),
    "llama_prompt": partial(language_model, 128, 0),
}


def make_network(name: str) -> Network:
    torch.manual_seed(0)
    # Its fused operator cannot be exported.
    torch.backends.mha.set_fastpath_enabled(False)
    module, inputs = MAKERS.get(name, partial(classifier, name))()
    module.eval().requires_grad_(False)
    # Biases start as zeros and gains as ones, which would hide a kernel that drops them.
    for parameter in module.parameters():
        if parameter.min() == parameter.max():
            parameter += 0.05 * torch.randn_like(parameter)
    # With the statistics of one pass, activations neither vanish nor grow.
    norms = [layer for layer in module.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1
    if norms:
        module(*inputs.values())
    return module.eval(), inputs


def export(module: Any, inputs: Inputs) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            file,
            input_names=list(inputs),
            output_names=[OUTPUT],
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()
