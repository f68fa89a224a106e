"""--remote, against agents and stand-ins for broken ones, all on loopback."""

import contextlib
import http.server
import os
import shutil
import socket
import subprocess
import threading

import numpy as np
import pytest

from tests.cli.support import BIN, TOKEN, agent, as_json, require_opencl, save_model, tilewright


@pytest.fixture(scope="module")
def url():
    with agent() as address:
        yield address


def failure(address, *flags, env=TOKEN):
    return tilewright("devices", "--remote", address, *flags, env=env, status=3).stderr


@contextlib.contextmanager
def web_server(headers):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(409)
            for name, value in {**headers, "Content-Length": "0"}.items():
                self.send_header(name, value)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_commands_work_on_the_agents_device(net, url, target):
    if target == "opencl":
        require_opencl()
    # With no driver at this end, only the agent can have run it.
    env = TOKEN | {"TILEWRIGHT_OPENCL_LIBRARY": "/no/such.so"}
    flags = ["--remote", url, "--target", target]
    assert url.startswith("http://127.0.0.1:")
    assert target in [device["target"] for device in as_json("devices", "--remote", url, env=env)["devices"]]
    net.assert_runs(*flags, env=env)
    assert as_json("check", *net.arguments, *flags, env=env)["targets"][0]["kernels_checked"] >= 2
    assert as_json("bench", *net.arguments, *flags, "--runs", 3, "--profile", env=env)["kernels"]


def test_each_failure_has_its_own_message(url):
    assert "refused the token" in failure(url, env={"TILEWRIGHT_TOKEN": "wrong!"})
    assert "needs a token" in failure(url, env={"TILEWRIGHT_TOKEN": ""})
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        assert "cannot reach" in failure(address)
        ours.listen()
        assert "timed out" in failure(address, "--timeout", "0.1")
    with web_server({"Tilewright-Protocol": "99"}) as newer:
        assert "version mismatch" in failure(newer)
    with web_server({}) as foreign:
        assert "not a Tilewright agent" in failure(foreign)


def test_the_agent_kills_a_run_that_takes_too_long(net, url):
    flags = ["--remote", url, "--target", "reference", "--seconds", 100, "--warmup", 10**7, "--timeout", 1]
    assert "timed out" in tilewright("bench", *net.arguments, *flags, env=TOKEN, status=3).stderr
    net.assert_runs("--remote", url, "--target", "reference", env=TOKEN)


def test_the_agent_needs_a_token_and_a_free_port(url):
    def refusal(token):
        command = [BIN / "tilewright-agent", "--port", url.rsplit(":", 1)[1]]
        env = os.environ | {"TILEWRIGHT_TOKEN": token}
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=20)

    assert refusal("").returncode == 2
    assert "in use" in refusal("secret").stderr


def test_the_agent_limits_the_size_of_requests(tmp_path):
    model = save_model(
        tmp_path / "m.onnx", [("Add", "sum", ["x", "w"])], [300_000], {"w": np.arange(300_000)}
    )
    with agent("--max-request-mb", "1") as address:
        done = tilewright("bench", model, "--target", "reference", "--remote", address, env=TOKEN, status=3)
    assert "--max-request-mb" in done.stderr


def test_tls(net, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("the openssl program is needed to make a certificate")
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    subject = ["-subj", "/CN=board", "-addext", "subjectAltName=IP:127.0.0.1"]
    making = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run([*making, *subject], check=True, capture_output=True)
    with agent("--tls-cert", certificate, "--tls-key", key) as address:
        assert "cannot verify" in failure(address)
        assert "https" in failure(address.replace("https", "http"))
        trusting = TOKEN | {"TILEWRIGHT_CA_FILE": str(certificate)}
        net.assert_runs("--remote", address, "--target", "cpu", env=trusting)
