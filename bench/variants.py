"""The size of one package for three GPUs and an Arm CPU, against its weights: `python -m bench.variants`."""

import argparse
import tempfile
from pathlib import Path

from bench.product import Product, add_product_arguments
from bench.works import WORKS, make_work

VARIANTS = "mali-g52,mali-g610,adreno-730,cpu -mtriple=aarch64-linux-android"
MODELS = ["mobilenet_v2", "resnet18", "resnet50", "minilm", "yolox-nano-nms", "ssd-mobilenet-v1-uint8"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_product_arguments(parser)
    parser.add_argument("--models", nargs="+", choices=WORKS, default=MODELS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        product, package = Product.from_arguments(arguments, Path(folder)), Path(folder) / "model.twp"
        for name in arguments.models:
            work = make_work(name, Path(folder))
            product.report(
                "compile", work.model, "--input", work.inputs_file, "--for", VARIANTS, "-o", package
            )
            ours, theirs = package.stat().st_size, work.model.stat().st_size
            print(f"{name}: {ours / 1e6:.2f} MB, {ours / theirs:.2f} times the model's {theirs / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
