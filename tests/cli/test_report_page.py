import json
from html.parser import HTMLParser

import numpy as np
import pytest

from tests.cli.support import require_opencl, save_model, tilewright

NAME = '</pre><script>alert("&amp;")</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def model(tmp_path):
    nodes = [("MatMul", NAME, ["x", "w"]), ("Softmax", "scores", [NAME])]
    return save_model(tmp_path / "m.onnx", nodes, [16, 32], {"w": np.eye(32)})


def test_the_page_covers_each_target_and_keeps_names_as_text(model, tmp_path):
    require_opencl()
    tilewright("check", model, "--target", "cpu", "--target", "opencl", "--report", tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert NAME in page.text
    assert "script" not in page.tags
    assert page.text.count("Agrees with the reference") == page.text.count("peaks at") == 2
    assert "__kernel" in page.text


def test_tuning_adds_its_curves(model, tmp_path):
    flags = ["--target", "cpu", "--trials", 3, "--db", tmp_path / "r.db"]
    tilewright("tune", model, *flags, "--report", tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert "polyline" in page.tags
    assert ", tuned" in page.text


def test_a_compiled_package_gets_a_page_and_a_trace(model, tmp_path):
    tilewright("compile", model, "--target", "cpu", "-o", tmp_path / "m.twp")
    outputs = ["--report", tmp_path / "r.html", "--trace", tmp_path / "t.json"]
    tilewright("bench", tmp_path / "m.twp", "--runs", 5, *outputs)
    first, second = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert (first["name"], second["name"]) == ("MatMul", "Softmax")
    assert 0 < first["ts"] + first["dur"] < second["ts"]
    assert Page(tmp_path / "r.html").tags.count("details") == 2
