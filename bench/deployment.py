"""What an app pays for the runtime: start-up time, peak memory and size. `python -m bench.deployment`.

A small C program loads a saved package through the C API, runs it once and exits.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

from bench.networks import INPUT, OUTPUT, make_input, make_network
from bench.product import Product, add_product_arguments
from bench.works import expected_outputs

STARTS = 9


def start_once(program: Path, *arguments: Path) -> tuple[float, int]:
    """Milliseconds from start to exit, and the peak resident bytes that the program reports."""
    start = time.perf_counter()
    done = subprocess.run([program, *arguments], check=True, capture_output=True, text=True)
    return (time.perf_counter() - start) * 1000, int(done.stdout.split()[1]) * 1024


def measure(network: str, product: Product) -> bool:
    model, package = product.home / "model.onnx", product.home / "model.twp"
    given, result = product.home / "input.raw", product.home / "output.raw"
    onnx.save(make_network(network), model)
    image = make_input()
    image.tofile(given)
    plan = product.report("compile", model, "--target", product.target, "-o", package)
    program = product.binary.with_name("run_package")
    # The first start warms the caches.
    starts = [start_once(program, package, given, result) for _ in range(STARTS + 1)][1:]

    expected = expected_outputs(model, {INPUT: image})[OUTPUT].ravel()
    error = float(np.abs(np.fromfile(result, np.float32) - expected).max() / np.abs(expected).max())
    planned = plan["weight_bytes"] + plan["activation_bytes"]
    peak = max(resident for _, resident in starts)
    print(
        f"{network}: start to exit {statistics.median(ms for ms, _ in starts):.0f} ms; peak memory "
        f"{peak / 1e6:.1f} MB, {peak / planned:.2f}x its {planned / 1e6:.1f} MB of weights and activations; "
        f"error {error:.1e}"
    )
    return error <= 1e-4


def shipped_bytes(path: Path) -> int:
    """Stripped, with every library that it loads but libc, libstdc++ and OpenSSL."""
    listing = subprocess.run(["ldd", path], capture_output=True, text=True, check=True).stdout
    libraries = re.findall(r"=> (\S+)", listing)
    counted = [Path(name) for name in libraries if not re.search(r"/lib(c|m|stdc\+\+|ssl|crypto)\.so", name)]
    with tempfile.NamedTemporaryFile() as stripped:
        subprocess.run(["strip", "-o", stripped.name, path], check=True)
        return sum(file.stat().st_size for file in [Path(stripped.name), *counted])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_product_arguments(parser)
    with tempfile.TemporaryDirectory() as folder:
        product = Product.from_arguments(parser.parse_args(), Path(folder))
        print(product.describe_hardware())
        build = product.binary.parent.parent
        for path in [build / "lib" / "libtilewright-runtime.so", build / "bin" / "tilewright-agent"]:
            print(f"{path.name}: {shipped_bytes(path) / 1e6:.2f} MB")
        results = [measure(network, product) for network in ["mobilenet_v2", "resnet50"]]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
