"""Forks and interrupts, each in a Python of its own."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

from tests.cli.support import BIN, require_opencl, save_model

PROLOGUE = """
import os, signal, time
import numpy as np
import tilewright as tw

builder = tw.GraphBuilder()
builder.output("y", tw.ops.relu(builder.input("x", (64, 4096))))
graph, inputs = builder.finish(), {"x": np.ones((64, 4096), np.float32)}

def in_child(function):
    time.sleep(0.1)
    if (child := os.fork()) == 0:
        signal.alarm(30)
        function()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""
ENVIRONMENT = os.environ | {"PYTHONPATH": ":".join(sys.path)}


def run_python(code):
    done = subprocess.run(
        [sys.executable, "-c", PROLOGUE + textwrap.dedent(code)],
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("use", ["sessions.clear()", "assert sessions.pop().run(inputs)['y'].all()"])
def test_a_child_runs_and_frees_an_inherited_cpu_session(use):
    run_python(f"""
        sessions = [tw.Session(tw.compile(graph, "cpu", threads=2), threads=2)]
        sessions[0].run(inputs)
        def use():
            {use}
        in_child(use)
        assert sessions[0].run(inputs)["y"].all()
    """)


def test_opencl_in_a_child_says_to_use_spawn():
    require_opencl()
    run_python("""
        package = tw.compile(graph, "opencl")
        sessions = [tw.Session(package)]
        def use():
            for call in (
                lambda: sessions[0].run(inputs),
                lambda: tw.Session(package),
                lambda: tw.compile(graph, "opencl"),
            ):
                try:
                    call()
                    os._exit(1)
                except tw.DeviceError as error:
                    assert "spawn" in str(error)
            sessions.clear()
            assert tw.Session(tw.compile(graph, "cpu")).run(inputs)["y"].all()
        in_child(use)
        assert sessions[0].run(inputs)["y"].all()
    """)


def test_halide_says_nothing_of_float16():
    done = run_python("""
        for dtype in "float16", "float32":
            builder = tw.GraphBuilder()
            x = builder.input("x", (4, 9), dtype)
            builder.output("y", tw.ops.cast(x * x, "float16"))
            for target in "cpu", "cpu -mcpu=x86-64", "cpu -mtriple=aarch64-linux-gnu":
                tw.compile(builder.finish(), target)
        x = tw.te.placeholder((4, 9), "float16", name="x")
        y = tw.te.compute((4, 9), lambda i, j: x[i, j] * x[i, j], name="y")
        assert tw.check(tw.te.Operator("Square", [x], y).graph(), "cpu")
    """)
    assert done.stderr == ""


def has_temporary_files(process, folder):
    links = []
    for descriptor in os.scandir(f"/proc/{process.pid}/fd"):
        try:
            links.append(os.readlink(descriptor))  # noqa: PTH115
        except FileNotFoundError:
            continue
    return any(folder.iterdir()) or any(link.startswith(str(folder)) for link in links)


@pytest.mark.parametrize("front", ["python", "command"])
def test_ctrl_c_stops_a_compilation_and_leaves_nothing(front, tmp_path):
    # Each step has a constant of its own, and so a kernel of its own.
    names = ["x", *(f"s{step}" for step in range(400))]
    nodes = [
        node
        for step in range(400)
        for node in [
            ("Softmax", f"m{step}", [names[step]]),
            ("Mul", names[step + 1], [f"m{step}", f"c{step}"]),
        ]
    ]
    model = save_model(tmp_path / "model.onnx", nodes, [4, 64], {f"c{step}": step + 2 for step in range(400)})
    (folder := tmp_path / "temporary").mkdir()
    command = [
        sys.executable,
        "-c",
        f"import tilewright as tw; tw.compile(tw.load('{model}'), 'cpu').save('{tmp_path}/m.twp')",
    ]
    if front == "command":
        command = [BIN / "tilewright", "compile", model, "--target", "cpu", "-o", tmp_path / "m.twp"]

    def hear_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    process = subprocess.Popen(
        command, env=ENVIRONMENT | {"TMPDIR": folder}, stderr=subprocess.DEVNULL, preexec_fn=hear_interrupts
    )
    while not has_temporary_files(process, folder):
        assert process.poll() is None
    process.send_signal(signal.SIGINT)
    assert process.wait() == -signal.SIGINT
    assert not (tmp_path / "m.twp").exists()
    assert list(folder.iterdir()) == []
