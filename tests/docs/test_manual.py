"""The manual's commands run, its links lead somewhere, and its messages are the product's."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.cli.support import ROOT, TOKEN, agent, faults, require_opencl, save_model, tilewright
from tests.relay_lite.support import floats
from tests.relay_lite.tflite_writer import layer, real, write_model
from tests.relay_lite.varying_support import model_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Added to the commands that would take minutes.
SHORTCUTS = {
    "tune": ["--trials", 2, "--trial-timeout", 120],
    "bench": ["--runs", 3],
    "report": ["--only", "conv3x3-odd"],
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("tilewright ")]


@pytest.fixture
def folder(tmp_path):
    """Holds the files that the pages name."""
    nodes = [("Conv", "conv", ["x", "w"]), ("Tanh", "squash", ["conv"])]
    weights = np.eye(16).reshape(16, 16, 1, 1)
    shutil.copy(
        save_model(tmp_path / "model.onnx", nodes, [1, 16, 8, 8], {"w": weights}), tmp_path / "resnet50.onnx"
    )
    x = np.random.default_rng(0).standard_normal((1, 16, 8, 8), np.float32)
    for name in "in", "a", "b":
        np.savez(tmp_path / f"{name}.npz", x=x)
    np.savez(tmp_path / "expected.npz", y=np.tanh(x))
    shutil.copyfile(ROOT / "tests/fixtures/version1/records.db", tmp_path / "other.db")
    for name, port in ("minilm", "input_ids"), ("prompt", "ids"), ("token", "ids"):
        (tmp_path / f"{name}.onnx").write_bytes(
            model_of(f"(int64[b, n] {port}) => (y) {{ y = Neg({port}) }}")
        )
    np.savez(tmp_path / "five_tokens.npz", input_ids=np.ones((1, 5), np.int64))
    np.savez(tmp_path / "token.npz", ids=np.ones((1, 1), np.int64))
    voice = """(int64[1, n] input) => (y) <int64 zero = {0}, int64 one = {1}> {
        length = ReduceSum <keepdims = 0> (input)
        "/Range_output_0" = Range(zero, length, one)
        y = Neg("/Range_output_0")
    }"""
    (tmp_path / "voice.onnx").write_bytes(model_of(voice))
    decoder = """(int64[1, n] input_ids, float[1, 3, p, 64] "past_key_values.0.key")
        => (logits, "present.0.key") <int64[4] heads = {1, 3, 1, 64}, int64[2] around = {1, 3}> {
        real = Cast <to = 1> (input_ids)
        column = Unsqueeze(real, around)
        keys = Expand(column, heads)
        "present.0.key" = Concat <axis = 2> ("past_key_values.0.key", keys)
        logits = MatMul("present.0.key", vocabulary)
    }"""
    (tmp_path / "decoder.onnx").write_bytes(model_of(decoder, vocabulary=floats(64, 32)))
    write_model(tmp_path / "model.tflite", [layer("TANH", [real(4)])])
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_the_commands_run(page, folder):
    require_opencl()
    if "wrong-kernel.twr" in "".join(blocks(page, "sh")):
        tilewright(
            "check", "model.onnx", "--target", "opencl", env=faults(skip="tanh("), cwd=folder, status=1
        )
    with agent() as url:
        for words in commands(page):
            words = [url if word == "localhost:9190" else word for word in words]
            environment = TOKEN | {"XDG_DATA_HOME": str(folder)}
            words, saved = (words[:-2], words[-1]) if ">" in words else (words, None)
            done = tilewright(*words, *SHORTCUTS.get(words[0], []), env=environment, cwd=folder)
            if saved:
                (folder / saved).write_text(done.stdout)


@pytest.mark.parametrize("page", ["python.md", "litert.md"])
def test_the_python_snippets_run(page, folder):
    require_opencl()
    tilewright("compile", "model.tflite", "--target", "cpu", "-o", "model.twp", cwd=folder)
    setting = "import numpy as np\nimage = np.load('in.npz')['x']\n"
    code = setting + "".join(blocks(ROOT / "docs" / page, "python")).replace('budget="90s"', "trials=2")
    environment = os.environ | {"PYTHONPATH": ":".join(sys.path), "XDG_DATA_HOME": str(folder)}
    subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_troubleshooting_quotes_real_messages():
    layers = [
        "core",
        "ops",
        "runtime",
        "rpc",
        "targets",
        "relay_lite",
        "accuracy",
        "autotune",
        "api",
        "cli",
        "python",
    ]
    sources = [
        path
        for layer in layers
        for path in (ROOT / layer).rglob("*")
        if path.suffix in (".cpp", ".hpp", ".py")
    ]
    # Adjacent literals are one string, and a field in braces is a name or a number.
    code = re.sub(r'"\s*\n\s*f?"', "", "".join(path.read_text() for path in sources)).replace('\\"', '"')
    code = re.sub(r"\{[\w.:]*\}", "…", code)
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    messages = [message for row in rows for message in re.findall(r"`(.*?)`", row)]
    assert len(messages) > 40
    assert [message for message in messages if message not in code] == []
