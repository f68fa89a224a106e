"""Gives whole models' default kernels to the compilers of Mali, Adreno and Intel GPUs.

python -m bench.mobile.networks [--models NAME|FILE ...] [--gpus g610 a740 ...] [--kernels]

The figures are static counts, and not times. The exit status is 1 if a kernel fails to compile, or spills.
On the T860 only convolutions must not spill.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

from bench.mobile.compilers import GPUS, file_of, set_up, version_of
from bench.mobile.survey import Kernel, summarise, survey
from bench.works import WORKS, make_work

MODELS = ["mobilenet_v2", "resnet18", "resnet50", "yolox-nano-nms", "minilm"]


def find_model(name: str, folder: Path) -> tuple[Path, list[str]]:
    """The file, and the flags that give it its shapes."""
    if name not in WORKS:
        return Path(name), []
    work = make_work(name, folder)
    return work.model, ["--input", str(work.inputs_file)]


def print_kernels(kernels: list[Kernel], gpu: str) -> None:
    for kernel in kernels:
        print(f"  {kernel.title}, {kernel.flops / 1e6:.1f} MFLOP")
        for source, facts in kernel.launches.items():
            trouble = f", FAILS: {facts.failure}" if facts.failure else ", SPILLS" if facts.spills else ""
            print(
                f"    {file_of(gpu, source).name}: {facts.instructions} instructions for "
                f"{facts.products} products, {facts.registers} registers, {facts.threads} threads{trouble}"
            )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--gpus", nargs="+", choices=GPUS, default=list(GPUS))
    parser.add_argument("--precisions", nargs="+", choices=["fp32", "fp16"], default=["fp32", "fp16"])
    parser.add_argument("--kernels", action="store_true", help="also print a line for each kernel")
    arguments = parser.parse_args()
    set_up()
    print(f"Mesa {version_of('amd64')}")
    print(f"{'model':16} gpu   precision kernels failed spilling instructions/product threads/core")
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.models:
            model, flags = find_model(name, Path(folder))
            for gpu, precision in itertools.product(arguments.gpus, arguments.precisions):
                kernels = survey(model, gpu, precision, flags)
                total = summarise(kernels)
                count = f"{total.instructions_per_product:.2f}" if total.instructions_per_product else "-"
                print(
                    f"{name:16} {gpu:5} {precision:9} {total.programs:7} {total.failed:6} {total.spilling:8} "
                    f"{count:>20} {round(total.threads) or '-':>12}",
                    flush=True,
                )
                if arguments.kernels:
                    print_kernels(kernels, gpu)
                passed &= (
                    total.failed + (total.spilling_convolutions if gpu == "t860" else total.spilling) == 0
                )
    return 0 if passed else 1


if __name__ == "__main__":
    raise SystemExit(main())
