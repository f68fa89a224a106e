"""`tilewright compile deploy.yml`, on MACE's deployment files."""

import hashlib
import json
import subprocess

import numpy as np
import pytest

from tests.relay_lite.support import (
    BINARY,
    SHARED,
    RefusedError,
    assert_agree,
    kernels,
    needs_shared,
    run,
    slow,
    tilewright,
)

pytestmark = needs_shared

MODELS = SHARED / "models"


def caffe_entry(name, shape, settings):
    prototxt, weights = MODELS / name / "model.prototxt", MODELS / name / "model.caffemodel"
    outputs = "".join(f"\n          - {output}" for output in np.load(MODELS / name / "expected.npz"))
    return f"""
  {name}:
    platform: caffe
    model_file_path: {prototxt}
    weight_file_path: {weights}
    model_sha256_checksum: {hashlib.sha256(prototxt.read_bytes()).hexdigest()}
    weight_sha256_checksum: {hashlib.sha256(weights.read_bytes()).hexdigest().upper()}
    subgraphs:
      - input_tensors: data
        input_shapes:
          - {shape}
        output_tensors:{outputs}
        input_ranges: -1,1
    {settings}
"""


def write(folder, *entries):
    text = "# Faces\nlibrary_name: faces\ntarget_abis: [arm64-v8a]\nmodels:" + "".join(entries)
    (folder / "deploy.YML").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return folder / "deploy.YML"


def assert_as_expected(folder, name, *flags):
    outputs = run(folder / f"{name}.twp", dict(np.load(MODELS / name / "inputs.npz")), "auto", *flags)
    assert_agree(outputs, dict(np.load(MODELS / name / "expected.npz")))


def test_writes_a_package_per_model_and_names_what_it_ignores(tmp_path):
    (tmp_path / "digits.onnx").write_bytes((MODELS / "mnist-opset1" / "model.onnx").read_bytes())
    digits = """  mnist-opset1:
    platform: onnx
    model_file_path: digits.onnx
    subgraphs:
      - {input_tensors: [Input3], input_shapes: [1, 1, 28, 28], input_data_formats: NCHW}
    runtime: cpu
    limit_opencl_kernel_time: 1
"""
    path = write(tmp_path, caffe_entry("mtcnn-pnet", "1,45,39,3", "runtime: cpu\n    obfuscate: 0"), digits)
    done = subprocess.run(
        [BINARY, "compile", path, "-o", tmp_path / "out", "--json"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "ignored: library_name, target_abis" in done.stderr
    assert 'model "mtcnn-pnet": ignored: obfuscate, input_ranges' in done.stderr
    assert "own layout, NCHW, for data" in done.stderr
    assert [
        (package["target"], package["max_kernel_ms"]) for package in json.loads(done.stdout)["packages"]
    ] == [("cpu", 0), ("cpu", 1)]
    assert_as_expected(tmp_path / "out", "mtcnn-pnet")
    assert_as_expected(tmp_path / "out", "mnist-opset1")


@slow
def test_two_face_models_on_a_simulated_phone(tmp_path):
    settings = "runtime: cpu+gpu\n    winograd: 0\n    limit_opencl_kernel_time: 1"
    path = write(
        tmp_path,
        caffe_entry("mobilefacenet", "1,112,112,3", settings),
        caffe_entry("retinaface-mnet25", "1,160,160,3", settings),
    )
    tilewright("compile", path, "--simulate", "adreno-650", cwd=tmp_path)
    for name in ["mobilefacenet", "retinaface-mnet25"]:
        assert_as_expected(tmp_path, name, "--simulate", "adreno-650")
        listed = kernels(tmp_path / f"{name}.twp", {}, "auto")
        assert not [
            kernel
            for kernel in listed
            if "winograd" in kernel["schedule"].lower() or kernel["target"] == "reference"
        ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("weight_sha256_checksum: ", "weight_sha256_checksum: 0", "caffemodel has the sha256 checksum"),
        ("model_file_path: ", "model_file_path: https://example.invalid", "download the file"),
        ("platform: caffe", "platform: tensorflow", "convert the model to ONNX or TFLite"),
        ("runtime: cpu", "runtime: dsp", 'runtime: expected one of .* got "dsp"'),
        ("runtime: cpu", "winograd: 3", "winograd: expected one of 0, 2, 4"),
        ("runtime: cpu", "platform: onnx", '"platform" is given twice'),
        ("runtime: cpu", "runtime: [cpu", r"line \d+"),
        ("1,45,39,3", "1,3,45,39", "input_shapes were read as NHWC"),
        ("1,45,39,3", "1,45,wide,3", "expected a shape"),
        ("- prob1", "- prob2", 'no tensor "prob2"'),
        ("  second:", "  ../second:", "fit for a file"),
    ],
)
def test_a_bad_file_writes_nothing(old, new, message, tmp_path):
    entry = caffe_entry("mtcnn-pnet", "1,45,39,3", "runtime: cpu")
    path = write(tmp_path, entry, entry.replace("  mtcnn-pnet:", "  second:").replace(old, new))
    with pytest.raises(RefusedError, match=message):
        tilewright("compile", path, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == [path]
