"""Speaks a text with a Piper voice, into a WAV file.

    PYTHONPATH=build/python python -m examples.speak "The quick brown fox jumps over the lazy dog." speech.wav

Needs soundfile, and piper-tts for its phonemes. It downloads the voice (64 MB) from huggingface.co.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from piper.phoneme_ids import phonemes_to_ids
from piper.phonemize_espeak import EspeakPhonemizer

import tilewright

VOICES, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# For one sentence. The voice works out its number of frames, which `inspect` names as the tensor to bound.
SHAPES = {"input": (1, (1, 1024)), "/Range_output_0": ((1, 4000),)}


def speak(text: str, path: Path, target: str) -> None:
    config = json.loads(Path(hf_hub_download(VOICES, f"{VOICE}.json")).read_bytes())
    graph = tilewright.load(hf_hub_download(VOICES, VOICE), shapes=SHAPES)
    session = tilewright.Session(tilewright.compile(graph, target))
    scales = np.array(
        [config["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")], np.float32
    )
    with soundfile.SoundFile(path, "w", config["audio"]["sample_rate"], channels=1) as sound:
        for sentence in EspeakPhonemizer().phonemize(config["espeak"]["voice"], text):
            ids = np.array([phonemes_to_ids(sentence, config["phoneme_id_map"])])
            inputs = {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales}
            sound.write(session.run(inputs)["output"].ravel())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("text")
    parser.add_argument("output", type=Path)
    parser.add_argument("--target", default="auto")
    arguments = parser.parse_args()
    speak(arguments.text, arguments.output, arguments.target)


if __name__ == "__main__":
    main()
