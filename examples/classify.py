"""Classifies a photograph with a pretrained ResNet-18.

    PYTHONPATH=build/python .venv/bin/python -m examples.classify [PHOTO]

Downloads the weights (47 MB) and the class names from huggingface.co on its first run.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import tilewright
from bench.networks import Array, make_network

MODEL = "timm/resnet18.a1_in1k"
# This repository's configuration names the 1000 ImageNet classes, which timm's does not.
CLASS_NAMES = "microsoft/resnet-50"


def read_config(repository: str) -> Any:
    return json.loads(Path(hf_hub_download(repository, "config.json")).read_bytes())


def preprocess(photo: Image.Image) -> Array:
    """Crops, scales and normalises as the model's authors did."""
    config = read_config(MODEL)["pretrained_cfg"]
    photo = ImageOps.exif_transpose(photo).convert("RGB")
    bleed = (1 - config["crop_pct"]) / 2
    crop = ImageOps.fit(photo, (224, 224), Image.Resampling.BICUBIC, bleed)
    pixels = (np.asarray(crop) / 255 - config["mean"]) / config["std"]
    return np.asarray(pixels.transpose(2, 0, 1)[None], np.float32, order="C")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="default: scikit-image's cup of espresso")
    parser.add_argument("--target", default="auto")
    arguments = parser.parse_args()
    try:
        photo = Image.open(arguments.photo) if arguments.photo else Image.fromarray(skimage.data.coffee())
    except OSError as error:
        parser.error(str(error))

    model = make_network("resnet18", load_file(hf_hub_download(MODEL, "model.safetensors")))
    package = tilewright.compile(tilewright.load(model.SerializeToString()), arguments.target)
    logits = tilewright.Session(package).run({"data": preprocess(photo)})["logits"][0]

    odds = np.exp(logits - logits.max())
    names = read_config(CLASS_NAMES)["id2label"]
    for index in np.argsort(-odds)[:5]:
        print(f"{odds[index] / odds.sum():6.1%}  {names[str(index)]}")


if __name__ == "__main__":
    main()
