"""Chats with SmolLM2-135M-Instruct, and prints its tokens as they come.

    PYTHONPATH=build/python python -m examples.chat "Why is the sky blue?"

Needs torch and transformers. The first run downloads the model (270 MB) from huggingface.co, and saves a
package, which later runs load. Without a question it reads one from each line of the standard input.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoTokenizer, TextStreamer

import tilewright

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The most tokens of one run, and of a conversation.
PROMPT, CONTEXT = 128, 1024


def build_package(name: str, target: str, quantize: str | None) -> tilewright.Package:
    import torch
    from transformers import AutoModelForCausalLM

    from examples.decoders import export_decoder, load_decoder

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "decoder.onnx"
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        head = export_decoder(model, path, logits=False)
        return tilewright.compile(load_decoder(path, head, PROMPT, CONTEXT), target, quantize=quantize)


def generate(
    session: tilewright.Session, prompt: list[int], count: int, end: int | None = None
) -> Iterator[int]:
    """The likeliest tokens, up to `end`."""
    session.reset()
    tokens = prompt
    for _ in range(count):
        for start in range(0, len(tokens), PROMPT):
            outputs = session.run({"input_ids": np.array([tokens[start : start + PROMPT]], np.int64)})
        tokens = [outputs["next_token"].item()]
        if tokens[0] == end:
            return
        yield tokens[0]


def answer(session: tilewright.Session, tokenizer: Any, messages: list[dict[str, str]], most: int) -> str:
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    if len(prompt) >= CONTEXT:
        raise SystemExit(f"The conversation has {len(prompt)} tokens, and the cache holds {CONTEXT}.")
    streamer, tokens = TextStreamer(tokenizer), []
    for token in generate(session, prompt, min(most, CONTEXT - len(prompt)), tokenizer.eos_token_id):
        tokens.append(token)
        streamer.put(np.array([token]))
    streamer.end()
    return str(tokenizer.decode(tokens))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("question", nargs="?")
    parser.add_argument("--model", default=MODEL, help="a name on huggingface.co, or a folder")
    parser.add_argument("--target", default="auto")
    parser.add_argument("--quantize", default="w4a8", choices=["none", "w8", "w4", "w4a8"])
    parser.add_argument("--tokens", type=int, default=256, help="the longest answer")
    arguments = parser.parse_args()

    saved = Path(f"{Path(arguments.model).name}-{arguments.target}-{arguments.quantize}.twp")
    if not saved.exists():
        quantize = None if arguments.quantize == "none" else arguments.quantize
        build_package(arguments.model, arguments.target, quantize).save(saved)
    session, tokenizer = (
        tilewright.Session(tilewright.Package.load(saved)),
        AutoTokenizer.from_pretrained(arguments.model),
    )
    messages: list[dict[str, str]] = []
    for question in [arguments.question] if arguments.question else sys.stdin:
        messages.append({"role": "user", "content": question.strip()})
        messages.append(
            {"role": "assistant", "content": answer(session, tokenizer, messages, arguments.tokens)}
        )


if __name__ == "__main__":
    main()
