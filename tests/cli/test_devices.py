"""Simulated devices, half precision, and the report that device owners send in."""

import json
import re

import numpy as np
import onnx
import pytest

from tests.cli.support import ROOT, as_json, require_opencl, save_model, tilewright


def test_every_profile_gets_its_vendors_library():
    libraries = {"intel": "intel_gen9", "mali": "mali", "adreno": "adreno"}
    profiles = as_json("devices", "--profiles")["devices"]
    assert {"mali-g610-mesa", "mali-g720", "adreno-830", "intel-arc-a750"} <= {
        each["id"] for each in profiles
    }
    for profile in profiles:
        assert profile["target"] == libraries[profile["id"].split("-")[0]]


def test_profiles_hold_what_was_published_and_mark_the_rest():
    published = ROOT.parent / "shared" / "devices.json"
    if not published.exists():
        pytest.skip("the shared material is not at ../shared")
    profiles = {profile["id"]: profile for profile in as_json("devices", "--profiles")["devices"]}
    for device in json.loads(published.read_text()):
        profile = profiles[device["id"]]
        for key in device.keys() & profile.keys():
            assert (key in profile["assumed"]) == (device[key] is None), key
            assert device[key] in (None, profile[key]), key


def test_compiling_needs_only_the_profile(net, tmp_path):
    no_driver = {"TILEWRIGHT_OPENCL_LIBRARY": "/no/such.so"}
    saved = tmp_path / "phone.json"
    profile = as_json("devices", "--simulate", "mali-g52", env=no_driver)
    profile["devices"][0]["max_work_group_size"] = 8
    saved.write_text(json.dumps(profile, indent=1), encoding="utf-8-sig", newline="\r\n")
    tilewright("compile", *net.arguments, "--simulate", saved, "-o", tmp_path / "net.twp", env=no_driver)
    source = tilewright("inspect", *net.arguments, "--simulate", saved, "--source", env=no_driver).stdout
    groups = [
        np.prod([int(size) for size in found.split(",")])
        for found in re.findall(r"group_size\((\d+,.*?)\)", source)
    ]
    assert groups and max(groups) <= 8


def test_a_simulated_device_enforces_its_limits(net, tmp_path):
    require_opencl()
    assert "stands in for" in net.assert_runs("--simulate", "adreno-650").stderr
    tiny = tmp_path / "tiny.json"
    tiny.write_text('{"device_name": "Tiny", "max_work_group_size": 1}')
    tilewright("compile", *net.arguments, "--target", "opencl", "-o", tmp_path / "net.twp")
    message = tilewright("bench", tmp_path / "net.twp", "--simulate", tiny, status=3).stderr
    assert "CL_DEVICE_MAX_WORK_GROUP_SIZE, and the simulated Tiny gives 1" in message


def test_half_precision_is_judged_by_its_own_rule(net):
    require_opencl()
    report = as_json("check", *net.arguments, "--target", "opencl", "--precision", "fp16")["targets"][0]
    assert 1e-5 < report["outputs"][0]["error"] < report["outputs"][0]["tolerance"] < 2e-2


@pytest.mark.parametrize(
    ("there", "back", "constant"),
    [("Mul", "Div", 1e6), ("Add", "Sub", 500)],
    ids=["overflow", "cancellation"],
)
def test_auto_precision_keeps_just_the_layers_that_need_fp32(tmp_path, there, back, constant):
    require_opencl()
    nodes = [
        ("Sin", "before", ["x"]),
        ("Neg", "negated", ["before"]),
        (there, "there", ["negated", "constant"]),
        (back, "back", ["there", "constant"]),
        ("Abs", "after", ["back"]),
        ("Cos", "last", ["after"]),
    ]
    model = save_model(tmp_path / "m.onnx", nodes, [64], {"constant": constant})
    x = np.linspace(-1, 1, 64, dtype=np.float32)
    np.savez(tmp_path / "in.npz", x=x)
    arguments = [model, "--target", "opencl", "-O0", "--precision", "auto"]
    assert "--input" in tilewright("inspect", *arguments, status=2).stderr
    arguments += ["--input", tmp_path / "in.npz"]
    kept = set(as_json("inspect", *arguments)["fp32_layers"])
    assert kept and kept <= {"there", "back"}
    tilewright("run", *arguments, "-o", tmp_path / "out.npz")
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["y"], np.cos(np.sin(x)), atol=1e-2)


def test_an_index_that_half_rounds_out_of_range_fails_the_check_and_is_kept_in_fp32(tmp_path):
    require_opencl()
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18]> g (float[1] x) => (y) {
        ["size"] size = Abs(x)  at = Cast<to=6>(size)  ["lookup"] y = Gather(table, at) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(2052, dtype=np.int32), "table"))
    onnx.save(model, tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", x=np.float32([2051]))
    arguments = [tmp_path / "m.onnx", "--target", "opencl", "-O0", "--input", tmp_path / "in.npz"]
    assert "index 2052 is out" in tilewright("check", *arguments, "--precision", "fp16", status=1).stdout
    tilewright("run", *arguments, "--precision", "auto", "-o", tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz")["y"] == [2051]


def test_tuning_in_auto_precision_serves_a_compilation_in_it(tmp_path):
    require_opencl()
    # The products overflow in half.
    nodes = [
        ("MatMul", "large", ["x", "up"]),
        ("MatMul", "small", ["large", "down"]),
        ("Softmax", "last", ["small"]),
    ]
    model = save_model(tmp_path / "m.onnx", nodes, [8, 8], {"up": 6e4 * np.eye(8), "down": np.eye(8) / 6e4})
    np.savez(tmp_path / "in.npz", x=np.linspace(-4, 4, 64, dtype=np.float32).reshape(8, 8))
    arguments = [model, "--target", "opencl", "--precision", "auto", "--input", tmp_path / "in.npz"]
    arguments += ["--db", tmp_path / "r.db"]
    result = as_json("tune", *arguments, "--trials", 4, "--trial-timeout", 120)
    assert result["verdict"] != "wrong"
    assert result["rejected"] == 0
    compiled = as_json("inspect", *arguments)
    assert compiled["fp32_layers"]
    assert any(kernel["tuned"] for kernel in compiled["kernels"])


def test_the_report_checks_and_times_and_serves_as_a_profile(tmp_path):
    require_opencl()
    tilewright("report", "--only", "conv3x3-odd", cwd=tmp_path)
    path = tmp_path / "tilewright-report.json"
    report = json.loads(path.read_text())
    assert {row["precision"] for row in report["results"]} == {"fp32", "fp16"}
    assert all(row["passed"] and row["median_ms"] > 0 for row in report["results"])
    assert as_json("devices", "--simulate", path)["devices"][0]["name"] == report["devices"][0]["device_name"]
