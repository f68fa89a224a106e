"""Model files as people save them, and files that are no models."""

import shutil
import zipfile

import numpy as np
import pytest

from tests.relay_lite.support import SHARED, RefusedError, assert_agree, needs_shared, run, tilewright

MODELS = SHARED / "models"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 26454\n"


def assert_as_expected(model, name, *flags):
    assert_agree(
        run(model, dict(np.load(MODELS / name / "inputs.npz")), "reference", *flags),
        dict(np.load(MODELS / name / "expected.npz")),
    )


def refusal(path, *flags):
    with pytest.raises(RefusedError) as caught:
        tilewright("inspect", path, "--target", "reference", *flags)
    return str(caught.value)


@needs_shared
@pytest.mark.parametrize(("name", "suffix"), [("mnist-opset1", ".onnx"), ("resnet8-int8", ".tflite")])
@pytest.mark.parametrize("saved_as", ["mon modèle (1){upper}", "model.bin"])
def test_the_contents_decide_the_format(name, suffix, saved_as, tmp_path):
    assert_as_expected(
        shutil.copy(MODELS / name / f"model{suffix}", tmp_path / saved_as.format(upper=suffix.upper())), name
    )


@needs_shared
def test_a_prototxt_from_a_windows_editor(tmp_path):
    text = "# Réseau\n" + (MODELS / "mtcnn-pnet" / "model.prototxt").read_text().replace(
        "{\n", "{ # a comment\n"
    )
    model = tmp_path / "mon réseau.PROTOTXT"
    model.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert "name the .caffemodel with --weights" in refusal(model)
    weights = shutil.copy(MODELS / "mtcnn-pnet" / "model.caffemodel", tmp_path / "mon réseau.CAFFEMODEL")
    assert_as_expected(model, "mtcnn-pnet")
    assert_as_expected(shutil.copy(model, tmp_path / "deploy.txt"), "mtcnn-pnet", "--weights", weights)
    assert "pass its .prototxt" in refusal(weights)
    weights.write_bytes(POINTER)
    assert "git lfs pull" in refusal(model)
    model.write_text(text, encoding="utf-16")
    assert "save it as UTF-8" in refusal(model)


@needs_shared
@pytest.mark.parametrize("kept", [0.01, 0.5, 0.99])
@pytest.mark.parametrize(
    "file", ["mnist-opset1/model.onnx", "resnet8-int8/model.tflite", "mtcnn-pnet/model.caffemodel"]
)
def test_a_truncated_file(file, kept, tmp_path):
    source = MODELS / file
    cut = tmp_path / source.name
    cut.write_bytes(source.read_bytes()[: int(source.stat().st_size * kept)])
    arguments = [source.with_suffix(".prototxt"), "--weights", cut] if cut.suffix == ".caffemodel" else [cut]
    assert "truncated" in refusal(*arguments)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("model.onnx", b"", "empty"),
        ("model.onnx", POINTER, "Git LFS pointer"),
        ("model.tflite", b"\n\n<!DOCTYPE html><html>A player of layers</html>", "web page"),
        (
            "model.onnx",
            b"\x89PNG\r\n\x1a\n" + bytes(40),
            "expected an ONNX model, a TFLite model or a Caffe .prototxt",
        ),
        ("model.ptl", b"anything", "torch.onnx.export"),
    ],
)
def test_a_foreign_file(name, contents, message, tmp_path):
    (tmp_path / name).write_bytes(contents)
    assert message in refusal(tmp_path / name)


def test_a_pytorch_archive_under_any_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.onnx", "w") as archive:
        archive.writestr("model/data.pkl", b"")
    assert "PyTorch" in refusal(tmp_path / "model.onnx")


def test_a_missing_file(tmp_path):
    assert "absent.onnx" in refusal(tmp_path / "absent.onnx")
