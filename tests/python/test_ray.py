"""Tuning on a real Ray cluster of two nodes, which keeps to loopback."""

import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from tests.cli.support import TOKEN, agent
from tilewright import ops


def two_layers():
    random = np.random.default_rng(0)
    builder = tw.GraphBuilder()
    x = builder.input("x", (24, 40))
    for shape in (40, 64), (64, 16):
        x = ops.relu(x @ builder.constant(random.standard_normal(shape, dtype=np.float32)))
    builder.output("y", x)
    return builder.finish()


QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, on any system this stops Ray from looking for the machine's outside address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def test_the_manual_gives_the_settings_of_these_tests():
    manual = (Path(__file__).parents[2] / "docs/farms.md").read_text()
    settings = [f"{name}={value}" for name, value in QUIET.items()]
    for words in *settings, "ray_bootstrap_config.yaml", "--include-dashboard=false", "--node-ip-address":
        assert words in manual


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    # Without this file, Ray asks the clouds' metadata addresses where it is, even with its statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    settings = (
        TOKEN
        | QUIET
        | {
            "HOME": str(home),
            "PYTHONPATH": ":".join(sys.path),
            # Only /etc/hosts resolves names.
            "RES_OPTIONS": "attempts:0",
        }
    )
    with pytest.MonkeyPatch.context() as patch, agent() as url:
        for name, value in settings.items():
            patch.setenv(name, value)
        assert "ray" not in sys.modules, "Ray reads those settings when it is imported"
        import ray
        from ray.cluster_utils import Cluster

        common = {
            "node_ip_address": "127.0.0.1",
            "num_cpus": 0,
            "num_gpus": 0,
            "object_store_memory": 80 << 20,
        }
        nodes = Cluster()
        try:
            resources = {"box": 1, f"board@{url}": 1, "broken@http://127.0.0.1:0": 1}
            nodes.add_node(resources=resources, include_dashboard=False, no_monitor=True, **common)
            nodes.add_node(resources={"box": 1}, **common)
            ray.init(nodes.address, _node_ip_address="127.0.0.1", log_to_driver=False)
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()


@pytest.fixture
def farm(cluster):
    import tilewright.ray

    return tilewright.ray


def is_all_tuned(db):
    return all(kernel.tuned for kernel in tw.compile(two_layers(), "cpu", db=db).kernels)


def test_two_nodes_tune_a_kernel_each_into_one_database(farm, tmp_path):
    db = tmp_path / "r.db"
    result = farm.tune(two_layers(), "cpu", kind="box", trials=8, trial_timeout=120, db=db)
    assert result.passed
    assert list(result.trials_by_device.values()) == [4, 4]
    assert len({device.node_id for device in result.trials_by_device}) == 2
    assert is_all_tuned(db)


def test_rounds_on_an_agent_build_on_each_other(farm, tmp_path):
    db = tmp_path / "r.db"
    result = farm.tune(two_layers(), "cpu", kind="board", budget="10m", trials=8, trial_timeout=120, db=db)
    configs = {(each["workload"], each["schedule"], str(each["config"])) for each in tw.Records(db).list()}
    assert result.trials == len(configs) == 8


def test_errors_keep_their_types(farm, tmp_path):
    with pytest.raises(tw.DeviceError, match='has a resource "phone"'):
        farm.tune(two_layers(), "cpu", kind="phone", db=tmp_path / "r.db")
    with pytest.raises(tw.InputError, match="abacus"):
        farm.tune(two_layers(), "abacus", kind="board", db=tmp_path / "r.db")
    with pytest.raises(tw.DeviceError, match='every device of the kind "broken" has failed'):
        farm.tune(two_layers(), "cpu", kind="broken", db=tmp_path / "r.db")


def has_a_measuring_worker(process):
    """Whether a tilewright-agent descends from this process."""
    try:
        children = [
            child
            for task in Path(f"/proc/{process}/task").iterdir()
            for child in (task / "children").read_text().split()
        ]
        return any(
            Path(f"/proc/{child}/comm").read_text().startswith("tilewright-") or has_a_measuring_worker(child)
            for child in children
        )
    except OSError:
        return False


# Last, as it leaves one node.
def test_tuning_finishes_when_a_node_is_stopped_in_the_middle(cluster, farm, tmp_path):
    (node,) = cluster.worker_nodes
    raylet = node.all_processes["raylet"][0].process.pid
    done = threading.Event()

    def stop_the_node_once_it_measures():
        while not done.wait(0.02):
            if has_a_measuring_worker(raylet):
                return cluster.remove_node(node, allow_graceful=False)

    stopper = threading.Thread(target=stop_the_node_once_it_measures)
    stopper.start()
    try:
        result = farm.tune(
            two_layers(), "cpu", kind="box", trials=16, trial_timeout=120, db=tmp_path / "r.db"
        )
    finally:
        done.set()
        stopper.join()
    assert [device.node_id for device in result.lost_devices] == [node.node_id]
    assert list(result.trials_by_device.values()) == [16]
    assert result.passed
    assert is_all_tuned(tmp_path / "r.db")
