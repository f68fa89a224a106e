import numpy as np
import onnx
import onnxruntime
import pytest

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
