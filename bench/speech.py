"""Times Whisper from a sound's features to its tokens, beside ONNX Runtime: `python -m bench.speech`.

Both run the same exports on the CPU, and must give the tokens of transformers. Needs what the examples
`speak` and `transcribe` need.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

import tilewright
from examples.speak import speak
from examples.transcribe import MODEL, decode, export_whisper, features_of, load_whisper, transcribe

TEXT = """A compiler turns a neural network into kernels for one device. It tunes them on that device, and
checks that the answers are right. People use it to ship models to phones, where other engines gave them
crashes. This recording is long enough to need a good many tokens."""


class Peer:
    def __init__(self, folder: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Or else the threads of one session would take cores from the other.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        step = onnx.load(folder / "step.onnx")
        # It has no state, so it need not hand on what it has heard.
        kept = [output for output in step.graph.output if output.name.startswith("kept")]
        for output in kept:
            step.graph.output.remove(output)
        self.listen = onnxruntime.InferenceSession(folder / "listen.onnx", options)
        self.step = onnxruntime.InferenceSession(step.SerializeToString(), options)

    def transcribe(self, features: Any, settings: Any) -> list[int]:
        ports = self.listen.get_inputs()[1:]
        empty = {port.name: np.zeros((*port.shape[:2], 0, port.shape[3]), np.float32) for port in ports}
        heard = dict(zip(empty, self.listen.run(None, {"features": features} | empty), strict=True))
        past = {name.replace("heard", "past"): array for name, array in empty.items()}

        def step(ids: Any) -> Any:
            logits, *present = self.step.run(None, {"input_ids": ids} | past | heard)
            past.update(zip(list(past), present, strict=True))
            return logits

        return decode(step, settings, "en")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--sound", type=Path, help="English speech; by default a sentence that Piper speaks")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()

    model = WhisperForConditionalGeneration.from_pretrained(arguments.model, dtype=torch.float32)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if not arguments.sound:
            speak(TEXT, folder / "speech.wav", "cpu")
        processor = WhisperProcessor.from_pretrained(arguments.model)
        features = features_of(arguments.sound or folder / "speech.wav", processor)[0]
        export_whisper(model, folder)
        package = tilewright.compile(load_whisper(model.config, folder), "cpu")
        session, peer = (
            tilewright.Session(package, threads=arguments.threads),
            Peer(folder, arguments.threads),
        )
    expected = model.generate(torch.from_numpy(features), language="en", task="transcribe")[0].tolist()
    runs: dict[str, Callable[[], list[int]]] = {
        "Tilewright": lambda: transcribe(session, features, model.generation_config, "en"),
        f"ONNX Runtime {onnxruntime.__version__}": lambda: peer.transcribe(features, model.generation_config),
    }
    times = np.zeros((arguments.rounds, len(runs)))
    for turn in range(arguments.rounds):
        for index, (name, run) in enumerate(runs.items()):
            begin = time.perf_counter()
            tokens = run()
            times[turn, index] = 1e3 * (time.perf_counter() - begin)
            if tokens != expected:
                raise SystemExit(f"{name} gives {tokens}, and transformers {expected}")
    print(f"{len(expected)} tokens, {arguments.threads} threads: {processor.decode(expected)}")
    for name, median in zip(runs, np.median(times, axis=0), strict=True):
        print(f"{name:24} {median:7.1f} ms")
    speeds = times[:, 1] / times[:, 0]
    print(f"speed {np.median(speeds):.2f}x ({speeds.min():.2f} to {speeds.max():.2f})")


if __name__ == "__main__":
    main()
