"""The manual's C, C++ and operator snippets build and run, given the variables that their text assumes."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.cli.support import LIB, ROOT, require_opencl, tilewright
from tests.docs.test_manual import blocks

HALIDE = Path(find_spec("halide").origin).parent
IMAGE = "auto image = tw::Tensor::filled({tw::DType::Float32, {4}}, -3);"
# Per page: what stands before its snippet, and an expression that is true after it.
CPP = {
    "README.md": (IMAGE, 'outputs.at("scores").to_doubles()[3] == 3'),
    "docs/deployment.md": (IMAGE, 'outputs.at("scores").to_doubles()[3] == 3'),
    "docs/models.md": (
        "tw::Tensor weights({tw::DType::Float32, {8, 3, 3, 3}}), bias({tw::DType::Float32, {8}});",
        "package.outputs.at(0).view.type.shape == tw::Shape({1, 8})",
    ),
    "docs/extending.md": (
        """tw::GraphBuilder builder;
        auto x = builder.input("x", {tw::DType::Float32, {512, 256}});
        auto w = builder.input("w", {tw::DType::Float32, {256, 128}});""",
        "product.shape() == tw::Shape({512, 128})",
    ),
}


def save(path, text):
    header = '<ir_version: 10, opset_import: ["": 18, "com.example": 1]> graph'
    onnx.save(onnx.parser.parse_model(header + text), path)


@pytest.fixture
def folder(tmp_path):
    save(tmp_path / "resnet50.onnx", "(float[4] data) => (scores) { scores = Abs(data) }")
    tilewright("compile", "resnet50.onnx", "--target", "cpu", "-o", "model.twp", cwd=tmp_path)
    return tmp_path


def split(page, language):
    """Its #include lines, and the rest."""
    text, include = "".join(blocks(ROOT / page, language)), re.compile(r"^#include.*\n", re.MULTILINE)
    return "".join(include.findall(text)), include.sub("", text)


def build_and_run(folder, command):
    subprocess.run(
        [*command, "-I", ROOT, "-L", LIB, f"-Wl,-rpath,{LIB}", "-o", "app"], cwd=folder, check=True
    )
    subprocess.run([folder / "app"], cwd=folder, check=True)


def test_c(folder):
    includes, body = split("docs/deployment.md", "c")
    before = "int main(void) { float image[4] = {0, 0, 0, -3}, scores[4] = {0};"
    (folder / "app.c").write_text(f"#include <stdio.h>\n{includes}{before}{body} return scores[3] != 3; }}")
    build_and_run(folder, ["gcc", "app.c", "-ltilewright-runtime"])


def test_cpp(folder):
    require_opencl()
    head, main = '#include "api/tilewright.hpp"\n', "namespace tw = tilewright;\nint main() {\n"
    for number, (page, (before, holds)) in enumerate(CPP.items(), 1):
        includes, body = split(page, "cpp")
        head += includes
        main += f"{{ {before}\n{body} if (!({holds})) return {number}; }}\n"
    (folder / "app.cpp").write_text(head + main + "}")
    halide = ["-I", HALIDE / "include", "-L", HALIDE / "lib64", f"-Wl,-rpath,{HALIDE}/lib64", "-lHalide"]
    build_and_run(folder, ["g++", "-std=c++20", "app.cpp", "-ltilewright-compiler", "-lfmt", *halide])


def test_writing_an_operator(tmp_path):
    require_opencl()
    save(tmp_path / "model.onnx", "(float[2,3] x) => (y) { y = com.example.Roll<by=2>(x) }")
    code = "".join(blocks(ROOT / "docs/extending.md", "python")).replace('budget="60s"', "trials=2")
    after = """x = np.arange(6, dtype=np.float32).reshape(2, 3)
np.save("y.npy", tilewright.Session(tilewright.compile(graph, "cpu")).run({"x": x})["y"])"""
    environment = os.environ | {"PYTHONPATH": ":".join(sys.path), "XDG_DATA_HOME": str(tmp_path)}
    command = [sys.executable, "-c", f"import numpy as np\n{code}{after}"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert np.load(tmp_path / "y.npy").tolist() == [[1, 2, 0], [4, 5, 3]]
