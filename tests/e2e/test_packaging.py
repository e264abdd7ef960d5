"""What a user downloads: an sdist, and the wheel that is built from it. `make wheel` checks one with C extensions."""

import importlib.util
import os
import re
import runpy
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from importlib.metadata import distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
CIBUILDWHEEL = PYPROJECT["tool"]["cibuildwheel"]
COUNTER = "pytest_compiletime/record/_counter"
NATIVE_COUNTER = "pytest_compiletime/record/_native"


def build(kind, source, out, **env):
    # With the `dev` extra's setuptools the build needs no network.
    current = any(int(each.version.split(".")[0]) >= 77 for each in distributions(name="setuptools"))
    flags = ["--no-isolation"] if current else []
    command = [sys.executable, "-m", "build", f"--{kind}", *flags, f"--outdir={out}", str(source)]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    [made] = out.iterdir()
    return made


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    # From a copy, since a stale egg-info in the checkout would list files that the configuration has lost.
    folder = tmp_path_factory.mktemp("sdist")
    ignore = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "*.so", "build", "dist")
    return build("sdist", shutil.copytree(ROOT, folder / "source", ignore=ignore), folder / "out")


def install(sdist, folder, **env):
    """Builds a wheel from the sdist, and returns the folder that it is unpacked into."""
    shutil.unpack_archive(sdist, folder / "source", **({"filter": "data"} if hasattr(tarfile, "data_filter") else {}))
    [source] = (folder / "source").iterdir()
    with zipfile.ZipFile(build("wheel", source, folder / "out", **env)) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


@pytest.fixture(scope="module")
def without_c(sdist, tmp_path_factory):
    """A wheel that was built with no C compiler, unpacked."""
    return install(sdist, tmp_path_factory.mktemp("wheel"), CC="false")


def time_a_build(project, site, monkeypatch):
    # -S keeps out the editable install, whose import hook would supply the checkout's counter.
    monkeypatch.setenv(
        "PYTHONPATH",
        os.pathsep.join([str(site), *(p for p in sys.path if p.endswith("-packages"))]),
        prepend=os.pathsep,
    )
    project.write(
        test_scene=f"""
        import pytest_compiletime

        def test_scene(compile_timer):
            assert pytest_compiletime.__file__.startswith({str(site)!r})
            with compile_timer.build("scene"):
                [str(n) for n in range(1000)]
        """
    )
    command = [sys.executable, "-S", "-m", "pytest", "--compile-timing"]
    output = subprocess.check_output(command, encoding="utf-8", timeout=300)
    assert project.sql("select test from test_times where build_seconds > 0") == [("test_scene.py::test_scene",)]
    return " ".join(output.split())


def test_the_sdist_holds_the_c_source(sdist):
    with tarfile.open(sdist) as archive:
        assert {f"{COUNTER}.c", f"{NATIVE_COUNTER}.c"} <= {name.partition("/")[2] for name in archive.getnames()}


def test_the_wheel_holds_every_module_and_data_file(without_c):
    for pattern in ("*.py", "*.pyi", "py.typed", "*.sql", "*.yml"):
        wanted = {path.relative_to(ROOT) for path in (ROOT / "pytest_compiletime").rglob(pattern)}
        assert wanted
        assert {path.relative_to(without_c) for path in without_c.rglob(pattern)} == wanted


def test_the_wheel_installs_the_pth_file_that_follows_child_processes(without_c, tmp_path):
    [wheel] = (without_c.parent / "out").iterdir()
    # By a real installer, since where a wheel's data folder lands is the installer's doing.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True, timeout=300)
    python = tmp_path / "env" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    pip = [sys.executable, "-m", "pip", "--isolated", "--python", python]
    subprocess.run([*pip, "install", "--no-index", "--no-deps", "--no-compile", wheel], check=True, timeout=300)
    ask = "import sysconfig; print(sysconfig.get_path('purelib'))"
    site = Path(subprocess.check_output([python, "-I", "-c", ask], text=True, timeout=300).strip())
    assert (site / "pytest_compiletime.pth").read_text() == (ROOT / "pytest_compiletime.pth").read_text()


def test_a_wheel_for_other_people_is_not_built_without_its_extensions(without_c, tmp_path):
    [source] = (without_c.parent / "source").iterdir()
    variables = CIBUILDWHEEL["environment"]
    with pytest.raises(AssertionError, match=r"(?i)command .*false.* (failed|returned non-zero)"):
        build("wheel", source, tmp_path, CC="false", **variables)


def test_the_check_of_each_wheel_fails_one_that_lacks_an_extension(without_c):
    assert CIBUILDWHEEL["test-command"].endswith("scripts/check_wheel.py")
    command = [sys.executable, "-S", ROOT / "scripts" / "check_wheel.py"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(without_c)}, capture_output=True, text=True)
    assert done.returncode == 1
    assert "No module named 'pytest_compiletime.record._counter'" in done.stderr


def test_the_check_of_each_wheel_knows_every_extension():
    declared = re.findall(r'Extension\(\s*"pytest_compiletime\.([\w.]+)"', (ROOT / "setup.py").read_text())
    checked = runpy.run_path(str(ROOT / "scripts" / "check_wheel.py"))["EXTENSIONS"]
    declared.remove("compilers.device._alias")  # no module; the dry run of that check fails without it
    if sys.platform == "linux":
        assert checked == declared
    else:
        assert checked == [name for name in declared if name.startswith("record.")]


def test_wheels_are_built_for_every_supported_python():
    versions = re.findall(r"Python :: 3\.(\d+)", " ".join(PYPROJECT["project"]["classifiers"]))
    assert CIBUILDWHEEL["build"] == [*(f"cp3{minor}-*" for minor in versions), f"cp3{versions[-1]}t-*"]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflow_that_builds_wheels_is_valid():
    done = subprocess.run(["actionlint", ROOT / ".github/workflows/wheels.yml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_with_no_c_compiler_it_works_and_says_what_it_lacks(without_c, project, monkeypatch):
    assert not list(without_c.glob(f"{COUNTER}.*.so"))
    assert "counter was not built" in time_a_build(project, without_c, monkeypatch)


def test_the_pth_file_names_a_function_that_exists():
    # Python would say nothing if it did not, since the file must swallow errors.
    text = (ROOT / "pytest_compiletime.pth").read_text()
    [(module, function)] = re.findall(r"import ([\w.]+) as follow; follow\.(\w+)\(\)", text)
    assert callable(getattr(importlib.import_module(module), function))
