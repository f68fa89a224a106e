"""llama.cpp's Q4_0 as a peer of bench/language.py. pip builds llama-cpp-python for this processor."""

import ctypes
from collections.abc import Callable
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import torch
from transformers import AutoModelForCausalLM

NAME = f"llama.cpp Q4_0 (llama-cpp-python {llama_cpp.__version__})"


def write_model(name: str, path: Path) -> None:
    """Of a model like Llama. It gets no vocabulary, as it is fed tokens."""
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config, floats = model.config, path.with_suffix(".floats")
    writer = gguf.GGUFWriter(floats, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, parameter in model.named_parameters():
        weights = parameter.detach().numpy()
        if "q_proj" in key or "k_proj" in key:
            # It rotates neighbours, where transformers rotates a head's two halves.
            halves = weights.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        writer.add_tensor(names.get_name(key, try_suffixes=(".weight",)), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
    if llama_cpp.llama_model_quantize(bytes(floats), bytes(path), ctypes.byref(settings)) != 0:
        raise RuntimeError("llama.cpp cannot quantise the model")
    floats.unlink()


def start(path: Path, threads: int, context: int, flash: bool) -> Callable[[list[int]], int]:
    """Gives a function from tokens to the likeliest next one."""
    settings = {"n_threads": threads, "n_threads_batch": threads, "flash_attn": flash, "verbose": False}
    model = llama_cpp.Llama(str(path), n_ctx=context, **settings)
    model.eval([0] * 128)
    model.reset()

    def step(tokens: list[int]) -> int:
        model.eval(tokens)
        logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
        return int(np.ctypeslib.as_array(logits, (model.n_vocab(),)).argmax())

    return step
