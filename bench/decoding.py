"""Times greedy decoding through the Python API, on any target: `python -m bench.decoding --target opencl`.

Needs torch and transformers. The exit status is 1 if the tokens at fp32 differ from those of transformers.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM

import tilewright
from bench import zoo
from examples.chat import CONTEXT, MODEL, PROMPT, generate
from examples.decoders import export_decoder, load_decoder

STEPS = 64
FORMS: dict[str, dict[str, Any]] = {
    "fp32": {},
    "fp16": {"precision": "fp16"},
    "w4": {"precision": "fp16", "quantize": "w4"},
}


def load_model(name: str) -> Any:
    if name == "seeded":
        return zoo.make_network("llama_token")[0].inner
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)


def choices_of(model: Any, prompt: list[int], tokens: list[int]) -> list[int]:
    """What transformers would choose at each step, after the same text."""
    with torch.no_grad():
        logits = model(torch.tensor([prompt + tokens[:-1]])).logits
    return list(logits[0, len(prompt) - 1 :].argmax(-1).tolist())


def one_round(session: tilewright.Session, prompt: list[int]) -> tuple[list[int], float, float]:
    """The tokens, the milliseconds to the first of them, and the later ones that come in a second."""
    tokens, times = [], [time.perf_counter()]
    for token in generate(session, prompt, STEPS):
        tokens.append(token)
        times.append(time.perf_counter())
    return tokens, 1e3 * (times[1] - times[0]), (STEPS - 1) / (times[-1] - times[1])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default=MODEL, help="a name, a folder, or `seeded` for its shape alone")
    parser.add_argument("--target", default="auto")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS), help="w4 is in fp16")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()

    model = load_model(arguments.model)
    prompt = torch.randint(model.config.vocab_size, (PROMPT,), generator=torch.manual_seed(0)).tolist()
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "decoder.onnx"
        graph = load_decoder(path, export_decoder(model, path, logits=False), PROMPT, CONTEXT)
        print("form  prompt ms  tokens a second  (range)  the choices of transformers")
        for form in arguments.forms:
            session = tilewright.Session(tilewright.compile(graph, arguments.target, **FORMS[form]))
            one_round(session, prompt)
            texts, firsts, rates = zip(
                *(one_round(session, prompt) for _ in range(arguments.rounds)), strict=True
            )
            expected = choices_of(model, prompt, texts[-1])
            same = sum(ours == theirs for ours, theirs in zip(texts[-1], expected, strict=True))
            passed &= form != "fp32" or same == STEPS
            print(
                f"{form:5} {statistics.median(firsts):9.1f} {statistics.median(rates):16.0f}  "
                f"({min(rates):.0f}-{max(rates):.0f})  {same} of {STEPS}",
                flush=True,
            )
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
