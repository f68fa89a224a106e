"""Compares six typical layers with Arm Compute Library's own kernels, through the same compiler.

python -m bench.mobile.acl [--gpus g52 g610]

The library picks its kernels for each GPU, with fast maths on, and builds them on Intel's CPU runtime. Their
sources and options then go to Mesa. The figures are static counts, and not times.
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import astuple, dataclass
from pathlib import Path

import onnx

from bench.mobile.compilers import GPUS, TOOLS, compile_all, file_of, set_up, version_of, with_libraries_of
from bench.mobile.listings import Facts, read_mali_listings
from bench.mobile.survey import densest, survey
from bench.networks import INPUT, OUTPUT, Builder, finish

ACL_NAMES = {"g52": "Mali-G52", "g610": "Mali-G610"}
# A kernel with fewer only rearranges data.
FEWEST_PRODUCTS = 8


@dataclass(frozen=True)
class Layer:
    size: int
    channels: int
    filters: int
    window: int = 1
    stride: int = 1
    groups: int = 1


LAYERS = {
    "1x1, 14², 96 to 576": Layer(14, 96, 576),
    "1x1, 56², 256 to 64": Layer(56, 256, 64),
    "3x3, 28², 128 to 128": Layer(28, 128, 128, 3),
    "3x3 stride 2, 56², 64 to 128": Layer(56, 64, 128, 3, 2),
    "7x7 stride 2, 224², 3 to 64": Layer(224, 3, 64, 7, 2),
    "depthwise 3x3, 56², 144": Layer(56, 144, 144, 3, 1, 144),
}


def ours(layer: Layer, gpu: str, precision: str, folder: Path) -> Facts:
    """Pools on either side give the layer the layouts and the precision that it has inside a network."""
    builder = Builder(None, seed=0)
    shape = (layer.filters, layer.channels // layer.groups, layer.window, layer.window)
    weights, bias = builder.parameter("weight", shape, 0, 0.1), builder.parameter("bias", shape[:1], 0, 0.1)
    sliding = {"strides": [layer.stride] * 2, "pads": [layer.window // 2] * 4}
    pool = {"kernel_shape": [3, 3], "pads": [1] * 4}
    source = builder.node("MaxPool", "before", [INPUT], **pool) if layer.channels > 3 else INPUT
    builder.node("Conv", "layer", [source, weights, bias], group=layer.groups, **sliding)
    builder.node("MaxPool", OUTPUT, [builder.node("Relu", "relu", ["layer"])], **pool)
    result = (layer.size - 1) // layer.stride + 1
    shapes = (1, layer.channels, layer.size, layer.size), (1, layer.filters, result, result)
    onnx.save(finish(builder, "layer", *shapes), folder / "layer.onnx")
    return next(
        kernel for kernel in survey(folder / "layer.onnx", gpu, precision) if kernel.is_convolution
    ).main


def theirs(layer: Layer, gpu: str, precision: str, folder: Path) -> Facts:
    runtime = Path(sys.prefix) / "lib" / "libintelocl.so"
    arguments = [ACL_NAMES[gpu], precision, *map(str, astuple(layer))]
    command = with_libraries_of("acl", TOOLS / "acl_programs", folder, *arguments)
    subprocess.run(command, check=True, env=os.environ | {"OCL_ICD_VENDORS": str(runtime)})
    sources = {file.read_text() for file in folder.glob("*.cl")}
    # Mesa's shim aborts on some kernels that read weights from a texture, so their twins are tried too.
    sources |= {re.sub(r"(-DGEMM_\w+)_TEXTURE", r"\1", source) for source in sources}
    compile_all(gpu, sources)
    # A program holds several kernels, and the best of them counts.
    listed = [
        read_mali_listings(file_of(gpu, source).with_suffix(".s").read_text(), GPUS[gpu].threads)
        for source in sources
    ]
    best = densest(itertools.chain(*listed))
    if best.products < FEWEST_PRODUCTS:
        raise RuntimeError(f"Mesa refuses Arm Compute Library's kernel for {layer}")
    return best


def describe(facts: Facts) -> str:
    spills = ", spills" if facts.spills else ""
    return f"{facts.instructions / facts.products:5.2f} ({facts.threads:4} threads{spills})"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--gpus", nargs="+", choices=ACL_NAMES, default=list(ACL_NAMES))
    arguments = parser.parse_args()
    set_up("--acl")
    print(
        f"Instructions for each product: Mesa {version_of('arm64')}, Arm Compute Library {version_of('acl')}"
    )
    for gpu, precision, (name, layer) in itertools.product(arguments.gpus, ["fp32", "fp16"], LAYERS.items()):
        with tempfile.TemporaryDirectory() as folder:
            own, peer = (side(layer, gpu, precision, Path(folder)) for side in (ours, theirs))
        print(f"{gpu:4} {precision} {name:29} ours {describe(own)}, theirs {describe(peer)}", flush=True)


if __name__ == "__main__":
    main()
