"""One agent with several clients, large packages and little memory, all on loopback."""

import contextlib
import os
import re
import resource
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from tests.cli.support import BIN, ROOT, TOKEN, agent, agent_process, as_json, save_model, tilewright


@contextlib.contextmanager
def endless_bench(net, url, process):
    """Gives a client that is timing on the agent's device, and would go on for hours."""
    command = [
        BIN / "tilewright",
        "bench",
        *net.arguments,
        "--target",
        "cpu",
        "--remote",
        url,
        "--runs",
        "1000000",
    ]
    client = subprocess.Popen([*command, "--threads", "1"], env=os.environ | TOKEN)
    try:
        while sum(map(processor_seconds, workers_of(process))) < 0.5:
            assert client.poll() is None
            time.sleep(0.05)
        yield client
    finally:
        client.kill()
        client.wait()


def workers_of(process):
    return [
        pid
        for path in Path(f"/proc/{process.pid}/task").glob("*/children")
        for pid in path.read_text().split()
    ]


def processor_seconds(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().split()[13]) / os.sysconf("SC_CLK_TCK")


@pytest.fixture
def busy(net, tmp_path):
    """The same network with a batch that takes a while."""
    np.savez(net.inputs, x=np.ones((20000, 40), np.float32))
    return net


def test_a_client_waits_its_turn_for_longer_than_its_time_out(busy, tmp_path):
    flags = ["--target", "cpu", "--timeout", "1", "--runs", "1"]
    with agent_process() as (process, url), endless_bench(busy, url, process) as holder:
        command = [BIN / "tilewright", "bench", *busy.arguments, "--remote", url, *flags]
        waiter = subprocess.Popen(command, env=os.environ | TOKEN, stderr=subprocess.PIPE, text=True)
        assert "another client is timing on its device" in waiter.stderr.readline()
        holder.kill()
        assert (waiter.communicate(timeout=60)[1], waiter.returncode) == ("", 0)


def test_a_tuner_outlasts_another_clients_hold(busy, tmp_path):
    flags = ["--target", "cpu", "--timeout", "1", "--trials", "2", "--db", tmp_path / "r.db"]
    with agent_process() as (process, url), endless_bench(busy, url, process) as holder:
        command = [BIN / "tilewright", "tune", *busy.arguments, "--remote", url, *flags]
        tuner = subprocess.Popen(command, env=os.environ | TOKEN, stderr=subprocess.PIPE, text=True)
        assert "another client is timing on its device" in tuner.stderr.readline()
        holder.kill()
        assert "repeated" not in tuner.communicate(timeout=120)[1]
        assert tuner.returncode == 0


def test_an_abandoned_bench_gives_the_device_back(busy):
    with agent_process() as (process, url):
        with endless_bench(busy, url, process):
            pass
        flags = ["--target", "cpu", "--remote", url, "--timeout", 5, "--runs", 1]
        assert as_json("bench", *busy.arguments, *flags, env=TOKEN)["median_ms"] > 0


MEGABYTES = 160


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    # No half is 0.1, so the package holds them in float32.
    weights = np.full((MEGABYTES * 250, 1000), 0.1, np.float32)
    model = save_model(
        folder / "model.onnx", [("MatMul", "dense", ["x", "w"])], [1, len(weights)], {"w": weights}
    )
    tilewright("compile", model, "--target", "cpu", "-o", folder / "model.twp")
    return folder / "model.twp"


def memory_mb(pid, kind):
    return int(re.search(rf"{kind}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


def test_the_agent_holds_a_package_once(large):
    with agent_process() as (process, url):
        tilewright("bench", large, "--remote", url, "--runs", 1, env=TOKEN)
        assert MEGABYTES < memory_mb(process.pid, "VmHWM") < 1.25 * MEGABYTES


def test_an_agent_without_the_memory_says_so(large, net):
    with agent_process(env={"MALLOC_ARENA_MAX": "1"}) as (process, url):
        net.assert_runs("--target", "cpu", "--remote", url, env=TOKEN)
        limit = int(memory_mb(process.pid, "VmSize") + MEGABYTES / 2) << 20
        resource.prlimit(process.pid, resource.RLIMIT_AS, (limit, limit))
        assert "out of host memory" in tilewright("bench", large, "--remote", url, env=TOKEN, status=3).stderr
        net.assert_runs("--target", "cpu", "--remote", url, env=TOKEN)


def test_an_ipv6_address_with_letters(net):
    try:
        socket.socket(socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    with agent() as url:
        # This is 127.0.0.1 again.
        net.assert_runs("--target", "cpu", "--remote", url.replace("127.0.0.1", "[::ffff:7f00:1]"), env=TOKEN)


def test_the_agent_compiles_where_the_librarys_thread_pool_is_final(tmp_path):
    header = Path("/usr/include/httplib.h").read_text()
    (tmp_path / "httplib.h").write_text(
        re.sub(r"class ThreadPool( final)? :", "class ThreadPool final :", header)
    )
    flags = subprocess.check_output(["pkg-config", "--cflags", "cpp-httplib"], text=True).split()
    subprocess.run(
        ["g++", "-std=c++20", "-fsyntax-only", f"-I{tmp_path}", f"-I{ROOT}", *flags, ROOT / "rpc/agent.cpp"],
        check=True,
    )


def test_a_run_that_cannot_start_its_threads_says_so(net, tmp_path):
    """A thread's stack is as large as the limit for stacks, and there is no room for that."""
    tilewright("compile", *net.arguments, "--target", "cpu", "-o", tmp_path / "net.twp")
    limits = ["prlimit", f"--stack={8 << 30}", f"--as={4 << 30}"]
    done = tilewright("bench", tmp_path / "net.twp", "--threads", 2, prefix=limits, status=3)
    assert "cannot start 2 threads" in done.stderr
