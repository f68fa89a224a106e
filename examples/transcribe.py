"""Transcribes a WAV file with Whisper.

    PYTHONPATH=build/python python -m examples.transcribe speech.wav

Needs torch, transformers, scipy and soundfile. It downloads the model (150 MB) from huggingface.co.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from numpy.typing import NDArray
from scipy.signal import resample_poly
from transformers import EncoderDecoderCache, WhisperForConditionalGeneration, WhisperProcessor

import tilewright
from examples.decoders import cache_from, cache_names, export, positions_and_mask, tensors_of

MODEL = "openai/whisper-tiny"
RATE = 16000
# The tokens that say what to do with the sound.
PROMPT = 4


class Listen(torch.nn.Module):  # type: ignore[misc]
    """Appends to empty caches the keys and values through which each layer of the decoder hears the sound."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model.model

    def forward(self, features: Any, *heard: Any) -> list[Any]:
        sound = self.model.encoder(features).last_hidden_state
        attentions = [layer.encoder_attn for layer in self.model.decoder.layers]
        parts = [project(sound) for each in attentions for project in (each.k_proj, each.v_proj)]
        return [
            torch.cat([empty, part.unflatten(2, (attentions[0].num_heads, -1)).transpose(1, 2)], 2)
            for empty, part in zip(heard, parts, strict=True)
        ]


class Step(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Any, *caches: Any) -> tuple[Any, ...]:
        past, heard = caches[: len(caches) // 2], caches[len(caches) // 2 :]
        positions, mask = positions_and_mask(ids, past[0])
        cache = EncoderDecoderCache(cache_from(past), cache_from(heard))
        # The decoder takes the sound from its cache, and only asks whether there is one.
        hidden = self.model.model.decoder(
            ids, mask, encoder_hidden_states=heard[0], past_key_values=cache, position_ids=positions
        ).last_hidden_state
        return self.model.proj_out(hidden[:, -1]), *tensors_of(cache.self_attention_cache), *heard


def export_whisper(model: Any, folder: Path) -> None:
    config = model.config
    layers, heads, frames = config.decoder_layers, config.decoder_attention_heads, config.max_source_positions

    def caches(prefix: str, length: int) -> dict[str, Any]:
        shape = (1, heads, length, config.d_model // heads)
        return {name: torch.zeros(shape) for name in cache_names(prefix, layers)}

    inputs = {"features": torch.zeros(1, config.num_mel_bins, 2 * frames)} | caches("heard", 2)
    export(Listen(model), inputs, cache_names("kept", layers), folder / "listen.onnx", "heard")
    inputs = {"input_ids": torch.zeros(1, 3, dtype=torch.long)} | caches("past", 2) | caches("heard", frames)
    outputs = ["logits", *cache_names("present", layers), *cache_names("kept", layers)]
    export(Step(model), inputs, outputs, folder / "step.onnx")


def load_whisper(config: Any, folder: Path) -> dict[str, tilewright.Graph]:
    """Two entry points, which share the state of what was heard."""
    heads, size = config.decoder_attention_heads, config.d_model // config.decoder_attention_heads
    shapes = {"input_ids": (1, (1, PROMPT)), "past*": (1, heads, (0, config.max_target_positions), size)}
    frames, heard = {"heard*": (1, heads, (0, config.max_source_positions), size)}, {"heard.*": "kept.*"}
    return {
        "listen": tilewright.load(folder / "listen.onnx", shapes=frames, state=heard),
        "step": tilewright.load(folder / "step.onnx", shapes=shapes, state=heard | {"past.*": "present.*"}),
    }


def decode(step: Callable[[NDArray[np.int64]], Any], settings: Any, language: str) -> list[int]:
    """The likeliest tokens among those that the model's settings allow."""
    task = [settings.lang_to_id[f"<|{language}|>"], settings.task_to_id["transcribe"]]
    tokens, text = [settings.decoder_start_token_id, *task, settings.no_timestamps_token_id], list[int]()
    while PROMPT + len(text) < settings.max_length:
        logits = step(np.array([tokens]))[0]
        logits[settings.suppress_tokens + ([] if text else settings.begin_suppress_tokens)] = -np.inf
        tokens = [int(logits.argmax())]
        if tokens == [settings.eos_token_id]:
            break
        text += tokens
    return text


def transcribe(session: tilewright.Session, features: Any, settings: Any, language: str) -> list[int]:
    session.reset()
    session.run({"features": features}, entry="listen")
    return decode(lambda ids: session.run({"input_ids": ids}, entry="step")["logits"], settings, language)


def features_of(path: Path, processor: Any) -> list[Any]:
    """One array for each half minute, which is what the model hears at once."""
    channels, rate = soundfile.read(path, dtype="float32", always_2d=True)
    sound, length = resample_poly(channels.mean(1), RATE, rate), processor.feature_extractor.n_samples
    pieces = [sound[start : start + length] for start in range(0, len(sound), length)]
    return [processor(piece, sampling_rate=RATE, return_tensors="np").input_features for piece in pieces]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sound", type=Path)
    parser.add_argument(
        "--model", default=MODEL, help="a multilingual Whisper on huggingface.co, or a folder"
    )
    parser.add_argument("--language", default="en")
    parser.add_argument("--target", default="auto")
    arguments = parser.parse_args()

    processor = WhisperProcessor.from_pretrained(arguments.model)
    try:
        pieces = features_of(arguments.sound, processor)
    except soundfile.SoundFileError as error:
        parser.error(str(error))
    model = WhisperForConditionalGeneration.from_pretrained(arguments.model, dtype=torch.float32)
    if f"<|{arguments.language}|>" not in model.generation_config.lang_to_id:
        parser.error(f"the model knows no language {arguments.language}: give a code such as en or de")
    with tempfile.TemporaryDirectory() as folder:
        export_whisper(model, Path(folder))
        package = tilewright.compile(load_whisper(model.config, Path(folder)), arguments.target)
    session = tilewright.Session(package)
    for features in pieces:
        tokens = transcribe(session, features, model.generation_config, arguments.language)
        print(processor.decode(tokens, skip_special_tokens=True).strip(), flush=True)


if __name__ == "__main__":
    main()
