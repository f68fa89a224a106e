"""Earlier results stay readable after a kill, a full disk or an upgrade."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from tests.cli.support import BIN, ROOT, as_json, require_opencl, tilewright

VERSION_1, VERSION_2 = ROOT / "tests/fixtures/version1", ROOT / "tests/fixtures/version2"


def exported(db, **options):
    """Each record, less the one field that a later run may change."""
    lines = tilewright("records", "export", "--db", db, **options).stdout.splitlines()
    return {json.dumps(json.loads(line) | {"superseded": None}) for line in lines}


def test_kills_at_random_moments_lose_no_record(net, tmp_path):
    db, moments = tmp_path / "records" / "r.db", random.Random(0)
    flags = [*net.arguments, "--target", "cpu", "--db", db]
    command = [BIN / "tilewright", "tune", *flags, "--trials", "4", "--trial-timeout", "120"]
    start = time.monotonic()
    subprocess.run(command, capture_output=True, check=True)
    # Short runs, so that kills land in every phase: opening, searching, and recording the winners.
    longest = time.monotonic() - start
    shutil.rmtree(db.parent)

    known, kills = set(), 0
    while kills < (50 if os.environ.get("TILEWRIGHT_FULL") else 5):
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as tuner:
            try:
                assert tuner.wait(moments.uniform(0, longest)) == 0
                longest *= 0.9
            except subprocess.TimeoutExpired:
                os.killpg(tuner.pid, signal.SIGKILL)
                kills += 1
        found = exported(db)
        assert found >= known
        known = found
    subprocess.run(command, capture_output=True, check=True)
    print(f"{len(known)} records after {kills} kills")
    assert {json.loads(record)["status"] for record in exported(db)} == {"ok"}
    assert list(db.parent.iterdir()) == [db]
    assert as_json("check", *flags)["passed"]


class SmallDisk:
    """A real file system of 2 MB, in a mount namespace that only commands with `prefix` are in."""

    def __init__(self, folder, holder):
        self.folder = folder
        self.prefix = ["nsenter", "--target", str(holder), "--user", "--mount", "--preserve-credentials"]
        self.outside = Path(f"/proc/{holder}/root") / folder.relative_to("/")

    def fill(self, leaving=0):
        filler = self.outside / "filler"
        filler.unlink(missing_ok=True)
        filler.write_bytes(bytes(shutil.disk_usage(self.outside).free - leaving))

    def files(self):
        return {path.name: path.read_bytes() for path in self.outside.iterdir() if path.name != "filler"}


@pytest.fixture
def disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    script = 'mount -t tmpfs -o size=2m none "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this machine allows no private mounts")
        yield SmallDisk(folder, holder.pid)


@pytest.mark.parametrize("room", [0, 4096])
def test_a_full_disk_leaves_the_earlier_package(net, disk, room):
    package = disk.folder / "net.twp"
    tilewright("compile", *net.arguments, "--target", "cpu", "-o", package, prefix=disk.prefix)
    before = disk.files()
    disk.fill(room)
    for output in package, package.with_name("new.twp"):
        arguments = ["compile", *net.arguments, "--target", "reference", "-o", output]
        assert "No space left" in tilewright(*arguments, prefix=disk.prefix, status=2).stderr
    assert disk.files() == before
    net.assert_runs(model=package, prefix=disk.prefix)


def test_a_full_disk_costs_the_program_cache_only_its_new_entries(disk, tmp_path):
    require_opencl()
    options = {"env": {"TILEWRIGHT_CACHE_DIR": str(disk.folder)}, "prefix": disk.prefix}
    assert_version_1_runs("opencl.twp", tmp_path, **options)
    kept, *others = disk.outside.iterdir()
    for entry in others:
        entry.unlink()
    before = disk.files()
    assert others and list(before) == [kept.name]
    disk.fill(4096)
    assert_version_1_runs("opencl.twp", tmp_path, **options)
    assert disk.files() == before


# Nothing, too little for SQLite's index beside the file, and enough for that and a few trials.
@pytest.mark.parametrize("room", [0, 16 << 10, 80 << 10])
def test_a_full_disk_leaves_the_earlier_records(net, disk, room):
    db, within = disk.folder / "r.db", {"prefix": disk.prefix}
    shutil.copyfile(VERSION_1 / "records.db", disk.outside / "r.db")
    before = exported(db, **within)
    disk.fill(room)
    flags = [*net.arguments, "--target", "cpu", "--db", db]
    assert "the disk is full" in tilewright("tune", *flags, "--trials", 40, status=2, **within).stderr
    during = exported(db, **within)
    assert during >= before
    net.assert_runs("--target", "cpu", "--db", db, **within)

    (disk.outside / "filler").unlink()
    tilewright("tune", *flags, "--trials", 1, **within)
    assert exported(db, **within) > during
    assert list(disk.files()) == ["r.db"]


def assert_version_1_runs(package, folder, **options):
    tilewright(
        "run", VERSION_1 / package, "--input", VERSION_1 / "inputs.npz", "-o", folder / "out.npz", **options
    )
    found, expected = np.load(folder / "out.npz"), np.load(VERSION_1 / "expected.npz")
    np.testing.assert_allclose(found["y"], expected["y"], atol=1e-4 * expected["y"].max())
    np.testing.assert_array_equal(found["peaks"], expected["peaks"])


@pytest.mark.parametrize("package", ["cpu.twp", "opencl.twp"])
def test_a_version_1_package_runs(package, tmp_path):
    if package == "opencl.twp":
        require_opencl()
    elif os.uname().machine != "x86_64":
        pytest.skip("its code is for x86-64")
    assert_version_1_runs(package, tmp_path)


@pytest.mark.parametrize("package", ["cpu.twp", "opencl.twp"])
def test_a_version_2_package_runs(package, tmp_path):
    if package == "opencl.twp":
        require_opencl()
    elif os.uname().machine != "x86_64":
        pytest.skip("its code is for x86-64")
    assert b'"scalars"' in (VERSION_2 / package).read_bytes()
    tilewright("run", VERSION_2 / package, "--input", VERSION_2 / "inputs.npz", "-o", tmp_path / "out.npz")
    np.testing.assert_allclose(
        np.load(tmp_path / "out.npz")["y"], np.load(VERSION_2 / "expected.npz")["y"], atol=1e-4
    )


def test_a_version_1_package_still_checks_its_computed_indices(tmp_path):
    require_opencl()
    arguments = ["run", VERSION_1 / "indices.twp", "--input", tmp_path / "at.npy", "-o", tmp_path / "out.npz"]
    np.save(tmp_path / "at.npy", np.int64([-4, 2]))
    tilewright(*arguments)
    assert np.load(tmp_path / "out.npz")["y"].tolist() == [4, 3]
    np.save(tmp_path / "at.npy", np.int64([-5, 2]))
    assert "index 5 is out of range" in tilewright(*arguments, status=2).stderr


def test_version_1_records_are_read_and_added_to(tmp_path):
    db = Path(shutil.copyfile(VERSION_1 / "records.db", tmp_path / "r.db"))
    stored = [json.loads(line) for line in (VERSION_1 / "records.jsonl").read_text().splitlines()]
    assert (
        as_json("records", "import", VERSION_1 / "records.jsonl", "--db", tmp_path / "new.db")["added"] == 5
    )
    for each in db, tmp_path / "new.db":
        listed = as_json("records", "list", "--all", "--db", each)["records"]
        for field in "workload", "device", "schedule", "config", "ms", "superseded":
            assert [record[field] for record in listed] == [record[field] for record in stored]
    before = exported(db)
    tilewright("tune", VERSION_1 / "model.onnx", "--target", "cpu", "--trials", 2, "--db", db)
    assert exported(db) > before


@pytest.mark.parametrize("variant", ["mali-g52", "opencl"])
def test_a_version_2_package_with_variants_runs(variant, tmp_path):
    require_opencl()
    flags = ["--variant", variant, "--input", VERSION_2 / "inputs.npz", "-o", tmp_path / "out.npz"]
    done = tilewright("run", VERSION_2 / "variants.twp", *flags, env={"TILEWRIGHT_CACHE_DIR": ""})
    assert f"the variant {variant} runs" in done.stderr and "passed its self-test" in done.stderr
    np.testing.assert_allclose(
        np.load(tmp_path / "out.npz")["y"], np.load(VERSION_2 / "expected.npz")["y"], atol=1e-4
    )
