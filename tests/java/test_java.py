"""The Java API on a desktop JVM, which checks every JNI call."""

import os
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import tilewright as tw
from tests.cli.support import LIB, ROOT, require_opencl
from tests.docs.test_manual import blocks
from tests.relay_lite.varying_support import model_of

SOURCE = ROOT / "tests/java/ApiTest.java"
JAR = LIB / "tilewright.jar"
X = "x\N{GRINNING FACE}"
ADD = f"""(float[n] "{X}", float[p] past) => (sums, present) <int64 axis = {{0}}> {{
    present = Concat <axis = 0> (past, "{X}")
    sums = CumSum(present, axis)
}}"""


def javac(folder, *sources):
    litert = ROOT / "java/litert/org/tensorflow/lite/Delegate.java"
    subprocess.run(["javac", "-cp", JAR, "-d", folder, litert, *sources], check=True)


def java(folder, *arguments):
    command = ["java", "-Xcheck:jni", f"-Djava.library.path={LIB}", "-cp", f"{JAR}:.", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and "warning" not in (done.stdout + done.stderr).lower(), (
        done.stdout + done.stderr
    )
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")
    entries = {
        "add": tw.load(model_of(ADD), shapes={X: ((1, 4),), "past": ((0, 6),)}, state={"past": "present"}),
        "find": tw.load(model_of("(float[4] x) => (places) { places = NonZero(x) }")),
    }
    variants = ["cpu -mtriple=aarch64-linux-android", "cpu"]
    tw.compile(entries, variants=variants, self_test={X: np.float32([1, 2])}).save(folder / "sums.twp")
    require_opencl()
    tw.compile(entries, "opencl").save(folder / "opencl.twp")
    javac(folder, SOURCE)
    return folder


@pytest.mark.parametrize("method", re.findall(r"^  static void (\w+)\(\)", SOURCE.read_text(), re.MULTILINE))
def test_the_api(folder, method):
    # While PoCL starts it has the signals, and the JVM's timer may see that. The next test has what follows.
    java(folder, *(["-XX:+AllowUserSignalHandlers"] if method == "runsOnOpenCl" else []), "ApiTest", method)


def test_a_hosts_signal_handlers_outlive_the_driver(folder):
    code = """import ctypes, faulthandler, signal, numpy, tilewright as tw
def handler(number):
    ctypes.CDLL(None).sigaction(number, None, action := ctypes.create_string_buffer(256))
    return action.raw[:8]
faulthandler.enable()
signals = [signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL]
before = list(map(handler, signals))
tw.Session(tw.Package.load("opencl.twp")).run({"x": numpy.ones(4, "f")}, entry="find")
assert list(map(handler, signals)) == before"""
    environment = os.environ | {"PYTHONPATH": ":".join(sys.path)}
    subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, check=True)


def test_the_jar_leaves_litert_to_the_app():
    assert not [name for name in zipfile.ZipFile(JAR).namelist() if "tensorflow" in name]


def test_the_manuals_snippet_runs(tmp_path):
    graph = tw.load(model_of("(float[4] image) => (scores) { scores = Abs(image) }"))
    tw.compile(graph, "cpu").save(tmp_path / "model.twp")
    (snippet, *_) = blocks(ROOT / "docs/android.md", "java")
    (tmp_path / "App.java").write_text(f"""import java.nio.*; import org.tilewright.*;
        class App {{ public static void main(String[] words) {{
            String path = "model.twp", cacheFolder = "cache"; float[] pixels = {{-3, 0, 0, 0}};
            {snippet} }} }}""")
    javac(tmp_path, tmp_path / "App.java")
    assert java(tmp_path, "App").strip() == "3.0"
