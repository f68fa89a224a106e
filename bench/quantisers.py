"""What pretrained models lose to --quantize, beside ONNX Runtime's quantisers: `python -m bench.quantisers`.

Both get the same samples, and are judged against the float model on other inputs.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
import skimage.data
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image
from safetensors.numpy import load_file

import tilewright
from bench import ort_quantisers
from bench.networks import INPUT, OUTPUT, make_network
from bench.work import Arrays
from bench.works import onnxruntime_options, onnxruntime_session
from examples.classify import MODEL as CLASSIFIER
from examples.classify import preprocess

LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 128
Logits = NDArray[np.float64]


@dataclass(frozen=True)
class Subject:
    model: Path
    samples: list[Arrays]
    others: list[Arrays]
    ours: list[str]
    # Each writes the quantised model to the path that it is given.
    theirs: dict[str, Callable[[Path], None]]


def crops(photos: list[str], count: int) -> Iterator[Arrays]:
    random = np.random.default_rng(0)
    for name in photos:
        photo = Image.fromarray(getattr(skimage.data, name)())
        for _ in range(count):
            side = random.uniform(0.4, 1) * min(photo.size)
            left, top = (random.uniform(0, extent - side) for extent in photo.size)
            yield {INPUT: preprocess(photo.crop((left, top, left + side, top + side)))}


def classifier(folder: Path) -> Subject:
    model = folder / "resnet18.onnx"
    onnx.save(make_network("resnet18", load_file(hf_hub_download(CLASSIFIER, "model.safetensors"))), model)
    samples = list(crops(["astronaut", "coffee", "camera", "brick"], 4))
    others = list(
        crops(["chelsea", "rocket", "coins", "moon", "grass", "clock", "immunohistochemistry", "page"], 12)
    )
    return Subject(
        model,
        samples,
        others,
        ["int8"],
        {"QDQ, a scale a channel": partial(ort_quantisers.static_int8, model, samples)},
    )


def language_model(folder: Path) -> Subject:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from bench import zoo

    ids = AutoTokenizer.from_pretrained(LANGUAGE_MODEL)(" ".join(" ".join(topics.values()).split())[:60000])[
        "input_ids"
    ]
    passages: list[Arrays] = [
        {INPUT: np.array([ids[start : start + TOKENS]])} for start in range(0, 9000, 1000)
    ]
    network = AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL, dtype=torch.float32)
    mask = torch.full((1, 1, TOKENS, TOKENS), -torch.inf).triu(1)
    module = zoo.Adapted(
        network,
        lambda net, x: (
            net(x, position_ids=torch.arange(TOKENS)[None], attention_mask=mask, use_cache=False).logits
        ),
    )
    model = folder / "smollm2.onnx"
    model.write_bytes(zoo.export(module.eval(), {INPUT: torch.from_numpy(passages[0][INPUT])}))
    theirs: dict[str, Callable[[Path], None]] = {
        f"{bits} bits in blocks of {block}{'' if symmetric else ' with zero points'}": partial(
            ort_quantisers.in_blocks, model, bits=bits, block=block, symmetric=symmetric
        )
        for bits, block, symmetric in [(8, 64, False), (4, 32, True), (4, 32, False)]
    }
    return Subject(model, [], passages[1:], ["w8", "w4", "w4a8"], theirs)


def logits_of(run: Callable[[Arrays], NDArray[np.float32]], inputs: list[Arrays]) -> Logits:
    return np.concatenate([np.float64((found := run(each)).reshape(-1, found.shape[-1])) for each in inputs])


def onnxruntime_logits(model: Path, inputs: list[Arrays]) -> Logits:
    session = onnxruntime_session(model, onnxruntime_options())
    return logits_of(lambda each: session.run(None, each)[0], inputs)


def log_odds(logits: Logits) -> Logits:
    shifted: Logits = logits - logits.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted


def print_row(name: str, file: Path, found: Logits, wanted: Logits) -> None:
    divergence = (np.exp(log_odds(wanted)) * (log_odds(wanted) - log_odds(found))).sum(axis=1).mean()
    error = np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
    agreement = np.mean(found.argmax(axis=1) == wanted.argmax(axis=1))
    print(
        f"{name:58} {file.stat().st_size / 1e6:7.1f} {divergence:10.5f} {error:9.4f} {agreement:10.1%}",
        flush=True,
    )


def compare(subject: Subject, folder: Path) -> None:
    wanted = onnxruntime_logits(subject.model, subject.others)
    print(f"\n{subject.model.stem:58} {'MB':>7} {'KL':>10} {'RMS error':>9} {'same top 1':>10}")
    graph = tilewright.load(subject.model)
    for mode in subject.ours:
        package = tilewright.compile(graph, "cpu", quantize=mode, samples=subject.samples)
        package.save(folder / "ours.twp")
        session = tilewright.Session(package)
        found = logits_of(lambda each, session=session: session.run(each)[OUTPUT], subject.others)  # type: ignore[misc]
        kept = len((package.quantization or {})["kept_layers"])
        print_row(f"--quantize {mode}, {kept} layers kept", folder / "ours.twp", found, wanted)
    for name, quantise in subject.theirs.items():
        quantise(folder / "theirs.onnx")
        print_row(
            f"ONNX Runtime: {name}",
            folder / "theirs.onnx",
            onnxruntime_logits(folder / "theirs.onnx", subject.others),
            wanted,
        )


SUBJECTS = {"resnet18": classifier, "smollm2": language_model}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SUBJECTS, default=list(SUBJECTS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.models:
            compare(SUBJECTS[name](Path(folder)), Path(folder))


if __name__ == "__main__":
    main()
