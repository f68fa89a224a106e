"""Times a 4-bit language model beside its peers on the CPU: `python -m bench.language`.

Needs torch, transformers, onnxruntime-genai, llama-cpp-python and gguf. Speeds are against ONNX Runtime
GenAI, whose own model Tilewright also runs.
"""

import argparse
import os
import runpy
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from unittest import mock

import numpy as np
import onnx  # noqa: F401  Its C++ library must be loaded before ONNX Runtime's.
import onnxruntime_genai as genai
from huggingface_hub import snapshot_download
from transformers import AutoConfig, AutoTokenizer

import tilewright
from bench.peers import llama_cpp_peer
from examples.chat import CONTEXT, MODEL, PROMPT, build_package

STEPS = 64
# Takes tokens, and gives the likeliest next one. A maker gives one with an empty cache.
Step = Callable[[list[int]], int]
Maker = Callable[[], Step]


def build_peer_model(name: str, folder: Path) -> None:
    """Its default rounds activations to 8 bits. Only the last token goes through the vocabulary."""
    flags = ["-i", snapshot_download(name), "-o", str(folder), "-c", str(folder), "-p", "int4", "-e", "cpu"]
    with mock.patch.object(
        sys, "argv", ["builder", *flags, "--extra_options", "hf_token=false", "prune_lm_head=true"]
    ):
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")


def peer(folder: Path, threads: int) -> Maker:
    def start() -> Step:
        # A model lasts for one round, so that its spinning threads take no core from the next contender.
        config = genai.Config(str(folder))
        config.overlay(
            f'{{"model": {{"decoder": {{"session_options": {{"intra_op_num_threads": {threads}}}}}}}}}'
        )
        model = genai.Model(config)
        settings = genai.GeneratorParams(model)
        settings.set_search_options(max_length=CONTEXT, do_sample=False)
        warm = genai.Generator(model, settings)
        warm.append_tokens([0] * PROMPT)
        generator = genai.Generator(model, settings)

        def step(tokens: list[int]) -> int:
            generator.append_tokens(tokens)
            return int(generator.get_logits().argmax())

        return step

    return start


def ours(package: tilewright.Package, threads: int) -> Maker:
    def start() -> Step:
        session, length = tilewright.Session(package, threads=threads), 0

        def step(tokens: list[int]) -> int:
            nonlocal length
            length += len(tokens)
            mask = {"attention_mask": np.ones((1, length), np.int64)} if len(package.inputs) > 1 else {}
            outputs = session.run({"input_ids": np.array([tokens], np.int64), **mask})
            return int(outputs["logits"].argmax() if "logits" in outputs else outputs["next_token"].item())

        step([0] * PROMPT)
        session.reset()
        length = 0
        return step

    return start


def load_peer_model(name: str, folder: Path) -> tilewright.Graph:
    config = AutoConfig.from_pretrained(name)
    past = (1, config.num_key_value_heads, (0, CONTEXT), config.hidden_size // config.num_attention_heads)
    shapes = {"input_ids": (1, (1, PROMPT)), "attention_mask": (1, (1, CONTEXT)), "past*": past}
    return tilewright.load(folder / "model.onnx", shapes=shapes, state={"past_key_values.*": "present.*"})


def one_round(maker: Maker, text: list[int]) -> tuple[float, float, list[int]]:
    """Milliseconds for the prompt and for a later token, and the choices. All are fed the same text."""
    step, times, chosen = maker(), [], []
    for tokens in [text[:PROMPT], *([token] for token in text[PROMPT:])]:
        begin = time.perf_counter()
        chosen.append(step(tokens))
        times.append(1e3 * (time.perf_counter() - begin))
    return times[0], statistics.median(times[1:]), chosen


def read_bandwidth(threads: int) -> float:
    """Bytes a second, as NumPy finds the largest of 1 GB of integers on these threads."""
    parts, best = np.array_split(np.ones(1 << 28, np.int32), threads), 0.0
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(7):
            begin = time.perf_counter()
            list(pool.map(np.max, parts))
            best = max(best, (1 << 30) / (time.perf_counter() - begin))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--folder", type=Path, help="keep the peer's model and the packages here, and use those that are"
    )
    arguments = parser.parse_args()
    text = AutoTokenizer.from_pretrained(arguments.model)(" ".join(topics["execmodel"].split()))["input_ids"][
        : PROMPT + STEPS
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        if not (folder / "model.onnx").exists():
            build_peer_model(arguments.model, folder)
        builders: dict[str, Callable[[], tilewright.Package]] = {
            "same-file": lambda: tilewright.compile(load_peer_model(arguments.model, folder), "cpu"),
            "w4a8": lambda: build_package(arguments.model, "cpu", "w4a8"),
            "w4": lambda: build_package(arguments.model, "cpu", "w4"),
        }
        makers = {f"ONNX Runtime GenAI {genai.__version__}": peer(folder, arguments.threads)}
        if not (gguf := folder / "model.gguf").exists():
            llama_cpp_peer.write_model(arguments.model, gguf)
        for flash in False, True:
            name = llama_cpp_peer.NAME + (", flash attention" if flash else "")
            makers[name] = partial(llama_cpp_peer.start, gguf, arguments.threads, CONTEXT, flash)
        for name, build in builders.items():
            if not (path := folder / f"{name}.twp").exists():
                build().save(path)
            makers[f"{name}, {path.stat().st_size / 1e6:.1f} MB"] = ours(
                tilewright.Package.load(path), arguments.threads
            )
        rounds = [[one_round(maker, text) for maker in makers.values()] for _ in range(arguments.rounds)]

    print(f"\n{arguments.threads} threads, which read {read_bandwidth(arguments.threads) / 1e9:.1f} GB/s")
    print(f"{'':60} prompt ms  speed   token ms  speed  the peer's choices")
    for index, name in enumerate(makers):
        times = np.array([[each[index][:2], each[0][:2]] for each in rounds])
        own, speed = np.median(times[:, 0], axis=0), np.median(times[:, 1] / times[:, 0], axis=0)
        same = np.mean(np.equal(rounds[0][index][2], rounds[0][0][2]))
        print(f"{name:60} {own[0]:9.1f} {speed[0]:5.2f}x {own[1]:10.2f} {speed[1]:5.2f}x {same:19.0%}")


if __name__ == "__main__":
    main()
