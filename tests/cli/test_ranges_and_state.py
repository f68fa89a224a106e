"""Ranges, state and entry points on the command line, on an agent, and from C."""

import ctypes

import numpy as np
import pytest

import tilewright as tw
from tests.cli.support import LIB, ROOT, TOKEN, agent, as_json, oclgrind, require_opencl, tilewright
from tests.relay_lite.test_state import DECODER, assert_decodes

STATE = ["--shape", "past*=1x2x0..12x8", "--state", "past.*=present.*"]
SECOND = ["--shape", "token:x=1x2x1x8", "--shape", f"token:{STATE[1]}", "--state", f"token:{STATE[3]}"]


@pytest.fixture
def decoder(tmp_path):
    model = tmp_path / "prompt.onnx"
    model.write_bytes(DECODER)
    return [model, "--shape", "x=1x2x1..6x8", *STATE, "--add-entry", f"token={model}", *SECOND]


def test_a_package_shows_and_takes_its_ranges(net, tmp_path):
    package = tmp_path / "net.twp"
    tilewright("compile", net.model, "--shape", "x=1..32x40", "--target", "cpu", "-o", package)
    net.assert_runs(model=package)
    assert as_json("inspect", package)["inputs"][0]["shape"] == ["1..32", 40]
    assert as_json("bench", package, "--shape", "x=7x40", "--runs", "2")["timed_shapes"] == {"x": [7, 40]}
    assert "has the range 1..32" in tilewright("bench", package, "--shape", "x=33x40", status=2).stderr


@pytest.mark.parametrize("shape", ["x=1..x40", "x=..4x40", "x=1...4x40", "x=1-4x40"])
def test_a_mistyped_range_is_refused(net, shape):
    assert "NAME=1..8x1..512" in tilewright("inspect", net.model, "--shape", shape, status=2).stderr


def test_an_agent_checks_times_and_runs_entry_points(decoder, tmp_path):
    with agent() as url:
        flags = ["--target", "cpu", "--remote", url]
        (report,) = as_json("check", *decoder, *flags, env=TOKEN)["targets"]
        assert report["passed"]
        assert 'entry point "token", run 2' in report["runs"]
        # More runs than the cache has room for.
        assert as_json("bench", *decoder, *flags, "--entry", "token", "--runs", "20", env=TOKEN)["runs"] == 20

        def run(inputs):
            np.savez(tmp_path / "in.npz", **inputs)
            arrays = ["--input", tmp_path / "in.npz", "-o", tmp_path / "out.npz"]
            tilewright("run", *decoder, *flags, "--entry", "token", *arrays, env=TOKEN)
            return dict(np.load(tmp_path / "out.npz"))

        assert_decodes(run, [1])


def test_tuning_serves_each_variant(net, tmp_path):
    flags = [net.model, "--shape", "x=1..200x40", "--target", "cpu", "--db", tmp_path / "records.db"]
    result = as_json("tune", *flags, "--trials", "12")
    assert result["verdict"] != "wrong"
    assert (result["trials"], result["rejected"]) == (12, 0)
    kernels = as_json("inspect", *flags)["kernels"]
    assert any(kernel["tuned"] for kernel in kernels)
    assert any(kernel["variant"] > 0 for kernel in kernels)
    net.assert_runs(*flags[1:])


def test_oclgrind_finds_nothing_at_the_ends(decoder):
    assert "Kernel:" not in tilewright("check", *decoder, "--target", "opencl", env=oclgrind()).stderr


def test_the_c_api_has_ranges_entry_points_and_state(decoder, tmp_path):
    tilewright("compile", *decoder, "--target", "cpu", "-o", tmp_path / "model.twp")
    library, package, session = (
        ctypes.CDLL(LIB / "libtilewright-runtime.so"),
        ctypes.c_void_p(),
        ctypes.c_void_p(),
    )
    assert library.tw_package_load(bytes(tmp_path / "model.twp"), ctypes.byref(package)) == 0
    assert library.tw_session_create(package, None, ctypes.byref(session)) == 0
    assert library.tw_entry_count(package) == 2
    least, most = (ctypes.c_int64 * 4)(), (ctypes.c_int64 * 4)()
    assert library.tw_input_range(package, ctypes.c_size_t(0), least, most) == 0
    assert (list(least), list(most)) == ([1, 2, 1, 8], [1, 2, 6, 8])

    def run(inputs):
        x, y = inputs["x"], np.empty_like(inputs["x"])
        assert library.tw_session_use_entry(session, b"token" if x.shape[2] == 1 else b"prompt") == 0
        for name, array in (b"x", x), (b"y", y):
            assert (
                library.tw_session_bind(
                    session, name, ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
                )
                == 0
            )
        assert (
            library.tw_session_set_shape(session, b"x", (ctypes.c_int64 * 4)(*x.shape), ctypes.c_size_t(4))
            == 0
        )
        assert library.tw_session_run(session) == 0
        return {"y": y}

    assert_decodes(run, [5, 1, 6])
    assert library.tw_session_run(session) != 0
    assert library.tw_session_reset(session) == 0
    assert_decodes(run, [1, 3])
    library.tw_session_free(session)
    library.tw_package_free(package)


def test_a_stored_package_with_ranges_and_state_opens():
    require_opencl()
    session = tw.Session(tw.Package.load(ROOT / "tests/fixtures/version2/decoder.twp"))
    assert_decodes(
        lambda given: session.run(given, entry="token" if given["x"].shape[2] == 1 else None), [3, 1, 2]
    )
