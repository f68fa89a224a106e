import os
import subprocess
import sys

import pytest
from huggingface_hub import hf_hub_download

from examples.classify import MODEL


def run_example(name, *words):
    environment = os.environ | {"PYTHONPATH": ":".join(sys.path)}
    return subprocess.check_output(
        [sys.executable, "-m", f"examples.{name}", *words], env=environment, text=True
    )


def test_a_pretrained_resnet_recognises_espresso():
    try:
        hf_hub_download(MODEL, "model.safetensors")
    except OSError as error:
        pytest.skip(f"cannot download {MODEL}: {error}")
    assert run_example("classify", "--target", "cpu").splitlines()[0].endswith("espresso")
