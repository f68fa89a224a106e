"""Tunes a convolution on another machine's device, then compiles it for that device and checks it there.

    PYTHONPATH=build/python .venv/bin/python -m examples.tune_over_rpc [--remote URL]

Without --remote, an agent on this machine plays the device. With it, TILEWRIGHT_TOKEN must be the agent's.
"""

import argparse
import contextlib
import os
import secrets
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import tilewright
from tilewright import ops


@contextlib.contextmanager
def local_agent() -> Iterator[str]:
    os.environ["TILEWRIGHT_TOKEN"] = secrets.token_hex(16)
    program = Path(tilewright.__file__).with_name("tilewright-agent")
    with subprocess.Popen([program, "--port", "0"], stdout=subprocess.PIPE, text=True) as agent:
        try:
            assert agent.stdout is not None
            yield agent.stdout.readline().split()[-1]
        finally:
            agent.kill()


def convolution() -> tilewright.Graph:
    builder = tilewright.GraphBuilder()
    weights = builder.constant(np.random.default_rng(0).standard_normal((32, 32, 3, 3), dtype=np.float32))
    builder.output("y", ops.relu(ops.conv(builder.input("x", (1, 32, 28, 28)), weights, pads=[1, 1, 1, 1])))
    return builder.finish()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--remote", metavar="URL")
    parser.add_argument("--target", default="auto")
    parser.add_argument("--trials", type=int, default=32)
    arguments = parser.parse_args()

    graph, target = convolution(), arguments.target
    agent = contextlib.nullcontext(arguments.remote) if arguments.remote else local_agent()
    with agent as url, tempfile.TemporaryDirectory() as folder:
        db = Path(folder) / "records.db"
        result = tilewright.tune(graph, target, trials=arguments.trials, remote=url, db=db)
        print(f"{result.trials} trials on {url}: from {result.before_ms:.3f} ms to {result.after_ms:.3f} ms")
        for kernel in tilewright.compile(graph, target, remote=url, db=db).kernels:
            print(
                "+".join(kernel.ops), kernel.schedule, "tuned" if kernel.tuned else "default", kernel.config
            )
        report = tilewright.check(graph, target, remote=url, db=db)
        if not report:
            raise SystemExit("\n".join(report.problems))
        print(f"agrees with the reference within {report.errors['y']:.1e}")


if __name__ == "__main__":
    main()
