"""What it costs to start a decoder's package: `python -m bench.first_token PACKAGE`.

The package is one that examples/chat.py or `bench.language --folder` has saved. Memory is what the process
gains, at its peak, from loading the package until the cache is full.
"""

import argparse
import re
import time
from pathlib import Path

import numpy as np

import tilewright


def resident_bytes(field: str) -> int:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("package", type=Path)
    parser.add_argument("--prompt", type=int, default=128, help="the tokens of a run")
    parser.add_argument("--context", type=int, default=1024, help="the tokens that the cache holds")
    arguments = parser.parse_args()

    inputs = {"input_ids": np.arange(arguments.prompt)[None]}
    before, start = resident_bytes("VmRSS"), time.perf_counter()
    session = tilewright.Session(tilewright.Package.load(arguments.package))
    session.run(inputs)
    seconds = time.perf_counter() - start
    for _ in range(1, arguments.context // arguments.prompt):
        session.run(inputs)
    print(
        f"first token after {seconds:.2f} s; peak memory {(resident_bytes('VmHWM') - before) / 1e6:.1f} MB, "
        f"for a package of {arguments.package.stat().st_size / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    main()
