import re
import subprocess
import sys

import numpy as np

from tests.cli.support import ROOT, Network
from tests.relay_lite.support import slow

# What a manylinux wheel may take from the system.
SYSTEM = re.compile(r"lib(c|m|dl|rt|z|pthread|gcc_s|stdc\+\+)\.so|ld-linux|linux-vdso")


@slow
def test_the_wheel_needs_nothing_but_python(tmp_path):
    wheel = subprocess.check_output([ROOT / "scripts/wheel", tmp_path], text=True).strip()
    assert re.search(r"cp311-abi3-manylinux", wheel)
    subprocess.check_call([sys.executable, "-m", "venv", environment := tmp_path / "environment"])
    subprocess.check_call([environment / "bin/pip", "install", "--quiet", wheel])
    (package,) = environment.glob("lib/*/site-packages/tilewright")
    for binary in [*package.glob("*.so"), package / "tilewright", package / "tilewright-agent"]:
        for line in subprocess.check_output(["ldd", binary], text=True).splitlines():
            assert SYSTEM.search(line) or str(environment) in line

    (licences,) = package.parent.glob("tilewright-*.dist-info/licenses")
    assert "MIT CSAIL" in (licences / "halide/LICENSE.txt").read_text()
    for library in "libxgboost", "libgomp", "nlohmann-json":
        assert list(licences.glob(f"{library}*/copyright"))

    net, bare = Network(tmp_path), {"PATH": str(environment / "bin"), "HOME": str(tmp_path)}
    for command in ["check"], ["tune", "--trials", "2"], ["compile", "-o", "net.twp"]:
        subprocess.check_call(
            ["tilewright", *command, *net.arguments, "--target", "cpu"], env=bare, cwd=tmp_path
        )
    code = """import numpy as np, tilewright
np.save("y", tilewright.Session(tilewright.Package.load("net.twp")).run(dict(np.load("in.npz")))["y"])"""
    subprocess.check_call(["python", "-c", code], env=bare, cwd=tmp_path)
    net.assert_right(np.load(tmp_path / "y.npy"))
