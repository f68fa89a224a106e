import numpy as np
import onnx
import onnxruntime
import pytest

from bench.contenders import Contender
from bench.models import race
from bench.networks import INPUT, make_input, make_network


# The parameter counts that torchvision publishes.
@pytest.mark.parametrize(
    ("name", "parameters"), [("resnet18", 11_689_512), ("resnet50", 25_557_032), ("mobilenet_v2", 3_504_872)]
)
def test_seeded_network_is_the_real_one_and_listens_to_its_input(name, parameters):
    model = make_network(name)
    onnx.checker.check_model(model, full_check=True)
    learnt = [tensor for tensor in model.graph.initializer if tensor.name.endswith(("weight", "bias"))]
    assert sum(np.prod(tensor.dims) for tensor in learnt) == parameters

    session = onnxruntime.InferenceSession(model.SerializeToString())
    first, second = (session.run(None, {INPUT: make_input(seed)})[0] for seed in (0, 1))
    largest = np.abs(first).max()
    assert 0.5 < largest < 100
    # Well above the tolerance, or a kernel that ignored its input would pass the benchmark's check.
    assert np.abs(first - second).max() > 5e-3 * largest


def test_race_interleaves_and_marks_wrong_outputs():
    order = []

    def contender(name, output, ms):
        return Contender(name, np.array(output, np.float32), lambda: order.append(name) or ms)

    peer = contender("peer", [1, 2], 6.0)
    contenders = [contender("off", [1, 2.001], 2.0), contender("nan", [1, np.nan], 3.0), peer]
    rows = race(contenders, peer, peer.output, rounds=2)
    assert order == ["off", "nan", "peer"] * 2
    assert [row.correct for row in rows] == [False, False, True]
    assert rows[0].speedups == [3.0, 3.0]
