"""On the CPU, float32 weights that are all halves are stored so, and give the same answers."""

from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from tests.relay_lite.support import assert_agree, floats, run_onnxruntime
from tests.relay_lite.varying_support import model_of

pytestmark = pytest.mark.skipif(
    "f16c" not in Path("/proc/cpuinfo").read_text(), reason="this processor lacks F16C"
)
DEPTH, COLUMNS = 130, 1013


def halves():
    weights = floats(DEPTH, COLUMNS).astype(np.float16)
    weights[0, :4] = 65504, -(2.0**-24), 3 * 2.0**-20, 0
    return weights.astype(np.float32)


def package_of(weights, rows, folder):
    model = model_of(f"(float[n, {DEPTH}] x) => (y) {{ y = MatMul(x, w) }}", w=weights)
    package = tw.compile(tw.load(model, shapes={"x": (rows, DEPTH)}), "cpu")
    package.save(folder / "m.twp")
    return model, tw.Session(package), (folder / "m.twp").stat().st_size / weights.nbytes


def test_one_copy_in_half_serves_few_rows_and_many(tmp_path):
    model, session, share = package_of(halves(), (1, DEPTH), tmp_path)
    assert share < 0.75
    np.testing.assert_array_equal(session.run({"x": np.eye(DEPTH, dtype=np.float32)})["y"], halves())
    inputs = {"x": floats(3, DEPTH)}
    assert_agree(session.run(inputs), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("odd", [1 + 2.0**-11, 2.0**-25, 2.0**-15 + 2.0**-25, 65536])
@pytest.mark.parametrize("place", [(0, 9), (-1, -1)])
def test_one_value_that_is_no_half_keeps_all_in_float32(odd, place, tmp_path):
    weights, x = halves(), np.zeros((1, DEPTH), np.float32)
    weights[place], x[0, place[0]] = odd, 1
    _, session, share = package_of(weights, 1, tmp_path)
    assert share > 1
    np.testing.assert_array_equal(session.run({"x": x})["y"][0], weights[place[0]])


def test_a_tied_table_is_still_stored_once(tmp_path):
    table = np.ascontiguousarray(halves().T)
    text = "(int64[2] ids) => (y) { e = Gather(w, ids) t = Transpose(w) y = MatMul(e, t) }"
    model, inputs = model_of(text, w=table), {"ids": np.array([7, COLUMNS - 1])}
    package = tw.compile(tw.load(model), "cpu")
    package.save(tmp_path / "m.twp")
    assert (tmp_path / "m.twp").stat().st_size < 0.6 * table.nbytes
    assert_agree(tw.Session(package).run(inputs), run_onnxruntime(model, inputs))
