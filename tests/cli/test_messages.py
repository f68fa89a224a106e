"""Errors of the surroundings name their cause."""

import json
import subprocess

import pytest

from tests.cli.support import as_json, require_opencl, tilewright


@pytest.mark.parametrize("words", [["tuen", "model.onnx"], ["records", "tuen"]])
def test_an_unknown_command(words):
    message = tilewright(*words, status=2).stderr
    assert 'unknown command "tuen"; expected one of' in message
    assert ("import" if words[0] == "records" else "tune") in message


def test_a_missing_temporary_folder(net, tmp_path):
    done = tilewright(
        "run", *net.arguments, "--target", "cpu", env={"TMPDIR": str(tmp_path / "gone")}, status=2
    )
    assert "TMPDIR" in done.stderr and str(tmp_path / "gone") in done.stderr


def test_a_home_that_cannot_be_written(net):
    require_opencl()
    # Not even root can make a folder there.
    env = {"HOME": "/proc/nobody", "OCL_ICD_VENDORS": "/etc/OpenCL/vendors/pocl.icd"}
    done = tilewright(
        "run", *net.arguments, "--target", "opencl", env=env, status=3, prefix=["env", "-u", "XDG_CACHE_HOME"]
    )
    assert "HOME=/proc/nobody" in done.stderr and "install a driver" not in done.stderr


@pytest.fixture
def needs_a_missing_library(tmp_path):
    for name, flags in ("libgone.so", []), ("libdriver.so", ["-L.", "-Wl,--no-as-needed", "-lgone"]):
        subprocess.run(["gcc", "-shared", "-xc", "/dev/null", "-o", name, *flags], cwd=tmp_path, check=True)
    (tmp_path / "libgone.so").unlink()
    return tmp_path / "libdriver.so"


def test_a_library_that_fails_to_load(net, needs_a_missing_library, tmp_path):
    (tmp_path / "vendors").mkdir()
    (tmp_path / "vendors/mine.icd").write_text(f"{needs_a_missing_library}\n")
    for env in (
        {"TILEWRIGHT_OPENCL_LIBRARY": needs_a_missing_library},
        {"OCL_ICD_VENDORS": tmp_path / "vendors"},
    ):
        assert (
            "libgone.so" in tilewright("run", *net.arguments, "--target", "opencl", env=env, status=3).stderr
        )
        assert "libgone.so" in tilewright("devices", env=env).stderr
        assert "libgone.so" in net.assert_runs(env=env).stderr


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("local_mem_size", "32k"),
        ("compute_units", 2.5),
        ("max_alloc", True),
        ("max_work_item_sizes", [256]),
        ("extensions", "cl_khr_fp16"),
        ("device_name", 730),
        ("kind", "gup"),
        ("local_mem_type", "glbal"),
    ],
)
def test_a_mistyped_value_in_a_profile(key, value, tmp_path):
    profile = as_json("devices", "--simulate", "adreno-730")["devices"][0] | {key: value}
    (tmp_path / "phone.json").write_text(json.dumps(profile))
    message = tilewright("devices", "--simulate", tmp_path / "phone.json", status=2).stderr
    assert f"phone.json: a device's {key} is {json.dumps(value)}; expected" in message
