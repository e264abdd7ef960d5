"""NVRTC, nvcc and ninja never run unseen."""

import os
import pickle
import shlex
import sys
from pathlib import Path

import pytest

from pytest_compiletime.record import tools

SUITE = """
import os, subprocess, sys, threading

def build(name):
    subprocess.run(["./ninja", "-v"], check=True)

def test_run():
    build("k")

def test_shell():
    assert os.system("cd . && ./nvcc k.cu") == 0

def test_poll():
    process = subprocess.Popen(args=["./nvcc"])
    while process.poll() is None:
        pass

def test_child():
    subprocess.run([sys.executable, "-c", "import subprocess; subprocess.call('./nvcc')"], check=True)

def test_inside_a_build(compile_timer):
    with compile_timer.build("extension"):
        build("k")
        thread = threading.Thread(target=build, args=("k",))
        thread.start()
        thread.join()

def test_other_programs():
    subprocess.run(["./nvcc", "--version"], check=True)
    subprocess.run(["echo", "nvcc"], check=True)
"""


@pytest.fixture
def suite(project):
    for name in tools.PROGRAMS:
        (project.path / name).write_text("#!/bin/sh\nsleep 0.2\n")
        (project.path / name).chmod(0o755)
    project.write(test_it=SUITE)
    return project


@pytest.mark.skipif(sys.platform == "win32", reason="the tools here are shell scripts")
class TestPrograms:
    @pytest.mark.parametrize("options", [(), ("-p", "xdist", "-n", "2")])
    def test_each_call_is_timed_for_its_test_and_is_no_build(self, suite, options):
        result = suite.run("--compile-timing", *options)
        assert result.ret == 0
        assert "WARNING ninja and nvcc ran for" in result.text
        calls = result.report["unrecorded"]
        assert sorted((call["test"], call["tool"]) for call in calls) == [
            ("test_it.py::test_child", "nvcc"),
            ("test_it.py::test_poll", "nvcc"),
            ("test_it.py::test_run", "ninja"),
            ("test_it.py::test_shell", "nvcc"),
        ]
        assert all(call["seconds"] >= 0.2 for call in calls)
        assert [build["name"] for build in result.report["builds"]] == ["extension"]
        with_builds = [each["test"] for each in result.report["tests"] if each["build_seconds"]]
        assert with_builds == ["test_it.py::test_inside_a_build"]

    def test_a_verdict_and_a_report_name_the_test_until_the_advice_is_followed(self, suite):
        only = ("-k", "test_run or inside")
        suite.run("--compile-timing-save=main", *only)
        result = suite.run("--compile-timing-baseline=main", *only)
        assert result.ret == 0
        assert "outside any recorded compilation, so that time is not gated: test_it.py::test_run (" in result.text
        assert "ninja ran for" in suite.compiletime("show").text
        wrapped = suite.run("--compile-timing", "--compile-timing-wrap=compile=test_it:build", *only)
        assert "ran for" not in wrapped.text

    def test_a_call_during_collection_names_the_file(self, suite):
        suite.write(test_it="import os\nos.system('./nvcc')\ndef test_it(): pass")
        assert "not gated: collecting test_it.py (" in suite.run("--compile-timing").text

    def test_a_program_is_watched_too(self, suite):
        suite.write(script="import os\nos.system('./nvcc')")
        assert "nvcc ran for" in suite.compiletime("run", "script.py").text


@pytest.mark.parametrize(
    ("module", "create", "compile"),
    [
        (
            "cuda.bindings",
            "nvrtcCreateProgram(SOURCE.encode(), b'k.cu', 0, [], [])[1]",
            "nvrtcCompileProgram(k, 0, [])",
        ),
        ("cupy_backends.cuda.libs", "createProgram(SOURCE, 'k.cu', [], [])", "compileProgram(k, [])"),
    ],
)
def test_a_direct_call_of_nvrtc_is_timed(project, module, create, compile):
    package = "cupy" if "cupy" in module else module
    pytest.importorskip(package)
    project.write(
        test_it=f"""
        import {package}
        from {module} import nvrtc
        SOURCE = "__global__ void k() {{}}"
        def test_it():
            k = nvrtc.{create}
            nvrtc.{compile}
        """
    )
    result = project.run("--compile-timing")
    assert result.ret == 0
    assert "WARNING NVRTC ran for" in result.text
    assert "test_it.py::test_it (" in result.text


@pytest.mark.parametrize(
    ("command", "tool"),
    [
        (["/opt/cuda/bin/nvcc", "-c", "k.cu"], "nvcc"),
        ([Path("bin/ninja"), b"-C", "build"], "ninja"),
        (("ccache", "nvcc.exe", "k.cu"), "nvcc"),
        (["bash", "-c", "cd build && MAX_JOBS=2 ninja -v"], "ninja"),
        (shlex.join(["/my tools/nvcc", "k.cu"]), "nvcc"),
        (["ninja", "--version"], None),
        (["pip", "install", "ninja"], None),
        (["python", "-c", "a = 1; ninja = 2"], None),
        ("which nvcc", None),
        ("", None),
        ([], None),
    ],
)
def test_only_a_command_that_compiles_is_a_tool(command, tool):
    assert tools.tool_of(command) == tool


def test_a_watched_process_behaves_as_before(project):
    project.write(
        test_it=f"""
        import os, pickle, subprocess, pytest
        def test_it():
            assert pickle.dumps(os.system) == {pickle.dumps(os.system)!r}
            assert subprocess.run(iter([{sys.executable!r}, "-c", "raise SystemExit(3)"])).returncode == 3
            with pytest.raises(TypeError):
                subprocess.run([1])
            with pytest.raises(FileNotFoundError):
                subprocess.run(["missing/nvcc"])
        """
    )
    result = project.run("--compile-timing")
    assert result.ret == 0
    assert "WARNING" not in result.text
