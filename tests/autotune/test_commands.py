"""`tilewright tune` and `tilewright records`, as users run them."""

import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import onnx
import pytest

from bench.tuning import make_workload
from tests.cli.support import BIN, ROOT


def start(*words):
    if words[0] == "tune":
        # These tests expect no rejections, and on a busy machine a sound candidate can outlast the default.
        words = (*words, "--trial-timeout", 120)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([BIN / "tilewright", *map(str, words)], start_new_session=True, **pipes)


def finish(process, status=0):
    out, err = process.communicate(timeout=300)
    assert process.returncode == status, err
    return out if status == 0 else err


def run(*words, status=0):
    return finish(start(*words), status)


def report(*words):
    return json.loads(run(*words, "--json"))


def exported(db):
    return [json.loads(line) for line in run("records", "export", "--db", db).splitlines()]


def wait_for_records(db, count, process):
    while len(exported(db)) < count:
        assert process.poll() is None, process.communicate()
        time.sleep(0.1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "conv.onnx"
    onnx.save(make_workload(16, 32, 3, 14), path)
    return path


@pytest.fixture(scope="module")
def tuned(model):
    db = model.with_name("tuned.db")
    return db, report("tune", model, "--target", "cpu", "--trials", 8, "--db", db)


def test_compilations_use_the_records_and_stay_right(model, tuned):
    db, result = tuned
    assert result["trials"] == sum(kernel["trials"] for kernel in result["kernels"]) == 8
    assert result["rejected"] == 0
    assert 0 < result["after_ms"] <= result["before_ms"]

    def is_tuned(*flags):
        return any(
            kernel["tuned"] for kernel in report("inspect", model, "--target", "cpu", *flags)["kernels"]
        )

    assert is_tuned("--db", db)
    assert not is_tuned("--db", db, "--threads", 77)
    assert not is_tuned("--db", db, "-O1")
    assert report("check", model, "--target", "cpu", "--db", db)["passed"]


def test_the_default_database_is_in_the_users_data_folder(model, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    table = run("tune", model, "--target", "opencl", "--trials", 3)
    assert "before us" in table
    assert "3 trials, 0 rejected" in table
    assert (tmp_path / "tilewright" / "records.db").exists()
    assert any(kernel["tuned"] for kernel in report("inspect", model, "--target", "opencl")["kernels"])


def test_records_move_by_export_and_by_merge(tuned, tmp_path):
    db, _ = tuned
    records = exported(db)
    run("records", "export", "--db", db, "-o", tmp_path / "r.jsonl")
    for verb, source in (("import", tmp_path / "r.jsonl"), ("merge", db)):
        copy = tmp_path / f"{verb}.db"
        assert report("records", verb, source, "--db", copy) == {"added": len(records)}
        assert report("records", verb, source, "--db", copy) == {"added": 0}
        assert exported(copy) == records
    standing = [record for record in records if not record["superseded"]]
    assert report("records", "list", "--db", db)["records"] == standing
    assert "is a database" in run("records", "export", db, "--db", db, status=2)


def test_a_bad_line_is_named_and_nothing_is_imported(tuned, tmp_path):
    lines = run("records", "export", "--db", tuned[0]).splitlines()
    (tmp_path / "good.jsonl").write_text(lines[0])
    (tmp_path / "bad.jsonl").write_text("\n".join([*lines[:2], lines[2][:50]]))
    files = tmp_path / "good.jsonl", tmp_path / "bad.jsonl"
    assert "bad.jsonl, line 3" in run("records", "import", *files, "--db", tmp_path / "r.db", status=2)
    assert not (tmp_path / "r.db").exists()


@pytest.mark.parametrize("fault", ["corrupt", "read-only", "newer"])
def test_an_unusable_database_is_refused_and_left_alone(model, tuned, tmp_path, fault):
    db = Path(shutil.copy(tuned[0], tmp_path))
    if fault == "corrupt":
        db.write_bytes(db.read_bytes()[:5000])
    elif fault == "read-only":
        db.chmod(0o444)
    else:
        with closing(sqlite3.connect(db)) as connection:
            connection.execute("PRAGMA user_version = 99")
    before = db.read_bytes()
    assert fault in run("tune", model, "--target", "cpu", "--db", db, status=2)
    assert db.read_bytes() == before
    assert list(tmp_path.iterdir()) == [db]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        *((["--budget", text], "expected a time") for text in ("soon", "0s", "1h30", "1,5m", "5x", "1.2.3s")),
        (["-O1"], "-O2"),
        (["--target", "reference"], "Nothing to tune"),
    ],
)
def test_bad_usage(model, tmp_path, flags, message):
    assert message in run("tune", model, "--db", tmp_path / "r.db", *flags, status=2)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_stopped_run_keeps_its_trials_and_the_next_resumes(model, tmp_path, stop, status):
    flags = ["--target", "cpu", "--db", tmp_path / "r.db"]
    process = start("tune", model, *flags, "--budget", "2 min")
    wait_for_records(tmp_path / "r.db", 3, process)
    os.killpg(process.pid, stop)
    finish(process, status)
    before = exported(tmp_path / "r.db")
    assert {record["status"] for record in before} == {"ok"}

    run("tune", model, *flags, "--trials", 3)
    trials = exported(tmp_path / "r.db")[: len(before) + 3]
    assert len(
        {json.dumps([trial[key] for key in ("workload", "schedule", "config")]) for trial in trials}
    ) == len(trials)


def journal_mode(db):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute("PRAGMA journal_mode").fetchone()[0]


def test_a_database_that_is_written_does_without_wal(model, tmp_path):
    shutil.copyfile(ROOT / "tests/fixtures/version1/records.db", tmp_path / "old.db")
    before = exported(tmp_path / "old.db")
    assert journal_mode(tmp_path / "old.db") == "wal"
    for db in tmp_path / "old.db", tmp_path / "new.db":
        run("tune", model, "--target", "cpu", "--trials", 1, "--db", db)
        assert journal_mode(db) == "delete"
    assert exported(tmp_path / "old.db")[: len(before)] == before


def test_tuning_reads_only_the_latest_records_of_other_workloads(model, tmp_path):
    flags = [model, "--target", "cpu", "--trials", 1, "--db", tmp_path / "r.db"]
    run("tune", *flags)
    with closing(sqlite3.connect(tmp_path / "r.db")) as connection, connection:
        _, workload, device, library, at, line, _ = connection.execute("SELECT * FROM records").fetchone()
        # Reading the first of them would fail.
        lines = ["unreadable", *(line.replace(workload, f"{number:032x}") for number in range(5000))]
        rows = [(str(number), str(number), device, library, at, text) for number, text in enumerate(lines)]
        connection.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, 0)", rows)
    assert report("tune", *flags)["trials"] == 1


def test_two_tuners_share_a_database(model, tmp_path):
    flags = ["--target", "cpu", "--trials", 3, "--db", tmp_path / "r.db", "--json"]
    processes = [start("tune", model, *flags, "--seed", seed) for seed in (1, 2)]
    assert [json.loads(finish(process))["trials"] for process in processes] == [3, 3]
    assert len(exported(tmp_path / "r.db")) >= 6


class Agent:
    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            self.port = server.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        command = [BIN / "tilewright-agent", "--port", str(self.port)]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while True:
            assert self.process.poll() is None
            try:
                return socket.create_connection(("127.0.0.1", self.port)).close()
            except ConnectionRefusedError:
                time.sleep(0.05)

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def agents(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_TOKEN", "secret")
    pair = Agent(), Agent()
    yield pair
    for agent in pair:
        agent.kill()


def test_two_agents_share_the_trials(model, tmp_path, agents):
    remotes = [word for agent in agents for word in ("--remote", agent.url)]
    result = report("tune", model, "--target", "cpu", "--trials", 12, "--db", tmp_path / "r.db", *remotes)
    assert {device["name"] for device in result["devices"] if device["trials"]} == {
        agent.url for agent in agents
    }


def test_tuning_survives_an_agent_that_is_killed_and_restarted(model, tmp_path, agents):
    flags = ["--target", "cpu", "--db", tmp_path / "r.db", "--remote", agents[0].url, "--json"]
    process = start("tune", model, "--trials", 12, *flags)
    wait_for_records(tmp_path / "r.db", 2, process)
    agents[0].kill()
    agents[0].start()
    result = json.loads(finish(process))
    assert (result["trials"], result["rejected"]) == (12, 0)
