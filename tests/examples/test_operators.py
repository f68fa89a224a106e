import subprocess
import sys
from pathlib import Path

from tests.cli.support import ROOT
from tests.examples.test_examples import install_and_move, run_example


def test_a_new_operator_is_written_scheduled_and_tuned(tmp_path):
    output = run_example("new_operator", "--size", "48", "--budget", "3s", "--db", tmp_path / "records.db")
    assert "private copy of B" in output
    assert "checked against the unscheduled algorithm" in output


def test_a_halide_operator_builds_against_the_installed_compiler(tmp_path):
    cmake, prefix, build = (
        Path(sys.executable).with_name("cmake"),
        install_and_move(tmp_path),
        tmp_path / "build",
    )
    source = ROOT / "examples/halide_operator"
    subprocess.check_call([cmake, "-S", source, "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}"])
    subprocess.check_call([cmake, "--build", build])
    output = subprocess.check_output([build / "blur"], text=True)
    assert "local copy of repeat_edge: 12x20" in output
    assert output.splitlines()[-2:] == ["cpu passed", "opencl passed"]
