"""A toy GPU compiler, which another package describes through `api` alone."""

import os
import sys

import pytest

from pytest_compiletime.api import Adapter
from pytest_compiletime.report.profile import tree
from pytest_compiletime.runner.rerun import PytestCommand

DRY = "--compile-timing-dry-run"
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in driver is for Linux")

TOYGPU = """
    import os, time

    interpret = os.environ.get("TOY_INTERPRET") == "1"

    def device():
        raise RuntimeError("no GPU")

    def emit(file, line, seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            pass

    def compile(fn, arch):
        for offset, seconds in enumerate(fn(), 1):
            emit(fn.__code__.co_filename, fn.__code__.co_firstlineno + offset, seconds)
        return arch

    def build(fn):
        return None if interpret else compile(fn, device())

    def check_grid(grid):
        if grid < 1:
            raise ValueError("empty grid")

    def launch(binary):
        raise RuntimeError("no GPU")

    def run(fn, grid=1):
        check_grid(grid)
        launch(build(fn))
"""
TESTING = """
    def assert_same(one, other):
        if one != other:
            raise AssertionError("they differ")
"""
MANIFEST = """
    import json, pathlib

    from pytest_compiletime.api import Adapter

    def read_config():
        path = pathlib.Path("toy.json")
        return json.loads(path.read_text()) if path.exists() else {}

    adapter = Adapter(
        "toygpu",
        "toygpu",
        "toy_hooks:install",
        cache_advice="pass keep=True to toygpu.build",
        cache_overrides=["TOY_CACHE_SERVER"],
        settings={"TOY_OPT": "Fast", "TOY_DEBUG": "off", "TOY_UNROLL": "4", "TOY_FLAGS": ""},
        flag_lists=["TOY_FLAGS"],
        read_config=read_config,
        jit_switch="TOY_INTERPRET",
        jit_switch_value="toygpu:interpret",
        launches_on_gpu=True,
        stand_in="toy_hooks:stand_in",
        dry_run="toy_hooks:dry_run",
        compile_checks={"toygpu": ["check_grid"]},
        assertions=["toy_testing"],
        requirement="toygpu(-nightly)?",
    )
"""
HOOKS = """
    from pytest_compiletime.api import Kernel

    def install(hooks):
        hooks.observe("toygpu:compile", lambda fn, arch: hooks.set_target(arch))
        hooks.compilation("toygpu:compile", lambda fn, arch: Kernel(fn, "()"), "codegen")
        hooks.observe("toygpu:emit", lambda file, line, seconds: hooks.begin_line(file, line, "a toy step"))

    def stand_in(hooks):
        hooks.replace("toygpu:device", lambda original: lambda: hooks.arch or original())

    def dry_run(hooks):
        stand_in(hooks)
        hooks.replace("toygpu:launch", lambda original: lambda binary: hooks.count_launch())
"""
# A kernel gives the seconds that each of its lines takes to compile.
KERNELS = """\
    def first():
        yield 0

    def second():
        yield 0

    def slow():
        yield 0.1
        yield 0.6

    def broken():
        raise SyntaxError("no such instruction")
"""


@pytest.fixture
def toy(project):
    project.write(toygpu=TOYGPU, toy_testing=TESTING, toy_timing=MANIFEST, toy_hooks=HOOKS, kernels=KERNELS)
    info = project.path / "toygpu-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toygpu\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[pytest_compiletime.adapters]\ntoygpu = toy_timing:adapter\n")
    return project


def builds(kernel):
    return f"import kernels, toygpu\ndef test_it(): toygpu.build(kernels.{kernel})"


def compiled(result):
    return [(each["kernel"], each["target"]) for each in result.report["compilations"]]


def test_a_run_that_does_not_import_the_compiler_loads_no_adapters_code(toy, monkeypatch):
    monkeypatch.setenv("TOY_CACHE_SERVER", "somewhere")
    toy.write(
        test_it="""
        import os, sys

        def test_it():
            assert "toy_timing" in sys.modules
            assert not {"toygpu", "toy_hooks"} & set(sys.modules)
            assert not [name for name in sys.modules if name.endswith((".adapter", ".standin")) and "compilers" in name]
            assert os.environ["TOY_CACHE_SERVER"] == ""
        """
    )
    toy.run("--compile-timing-arch=sm_80").assert_outcomes(passed=1)


def environment_of(project):
    return PytestCommand([], project.path, dict(os.environ)).run().run.info.environment


def test_its_settings_are_recorded_in_one_spelling(toy, monkeypatch):
    toy.write(test_it="def test_it(): pass")
    (toy.path / "toy.json").write_text('{"TOY_UNROLL": 8, "TOY_OPT": "small"}')
    monkeypatch.setenv("TOY_OPT", "fast")
    monkeypatch.setenv("TOY_DEBUG", "Yes")
    monkeypatch.setenv("TOY_FLAGS", "-b -I/home/me -a")
    environment = environment_of(toy)
    assert environment.settings["toygpu"] == {"TOY_DEBUG": "1", "TOY_UNROLL": "8", "TOY_FLAGS": "-a -b"}
    assert "toygpu" not in environment.disabled


def test_a_config_file_that_cannot_be_read_is_reported_and_the_tests_go_on(toy):
    toy.write(test_it="def test_it(): pass")
    (toy.path / "toy.json").write_text("{")
    result = toy.run()
    result.assert_outcomes(passed=1)
    assert "recording failed in the toygpu adapter: JSONDecodeError" in " ".join(result.text.split())


@pytest.mark.parametrize(
    "switch", ["import os; os.environ['TOY_INTERPRET'] = '1'", "import toygpu; toygpu.interpret = True"]
)
def test_its_jit_switch_is_recorded(toy, switch):
    toy.write(conftest=switch, test_it=builds("first"))
    assert environment_of(toy).disabled["toygpu"] == "TOY_INTERPRET"


def test_its_stand_in_compiles_for_the_target_here_and_in_a_child_and_launches_nothing(toy):
    toy.write(
        test_it="""
        import subprocess, sys
        import kernels, pytest, toygpu

        def test_here():
            with pytest.raises(RuntimeError, match="no GPU"):
                toygpu.run(kernels.first)

        def test_child():
            subprocess.run([sys.executable, "-c", "import kernels, toygpu; toygpu.build(kernels.second)"], check=True)
        """
    )
    result = toy.run("--compile-timing-arch=sm_80")
    result.assert_outcomes(passed=2)
    assert compiled(result) == [("kernels.first", "sm_80"), ("kernels.second", "sm_80")]


@needs_linux
def test_its_dry_run_goes_past_wrong_results_but_not_past_a_rejected_kernel(toy):
    toy.write(
        test_it="""
        import subprocess, sys
        import kernels, toy_testing, toygpu

        def test_wrong_result():
            toy_testing.assert_same(toygpu.run(kernels.first), 42)
            toygpu.run(kernels.second)

        def test_child():
            subprocess.run([sys.executable, "-c", "import kernels, toygpu; toygpu.run(kernels.first)"], check=True)

        def test_idle_child():
            check = "import sys; assert not {'toy_timing', 'pytest_compiletime.compilers.registry'} & set(sys.modules)"
            subprocess.run([sys.executable, "-c", check], check=True)

        def test_rejected():
            toygpu.launch(None)
            toygpu.run(kernels.first, grid=0)

        def test_broken():
            toygpu.launch(None)
            toygpu.run(kernels.broken)
        """
    )
    result = toy.run(DRY, "--compile-timing-arch=sm_86")
    assert {each["test"].partition("::")[2]: each["outcome"] for each in result.report["tests"]} == {
        "test_wrong_result": "compiled-only",
        "test_child": "compiled-only",
        "test_idle_child": "passed",
        "test_rejected": "failed",
        "test_broken": "failed",
    }
    assert compiled(result)[:3] == [(f"kernels.{name}", "sm_86") for name in ("first", "second", "first")]


@needs_linux
def test_a_dry_run_is_refused_if_a_target_of_its_part_is_missing(toy):
    toy.write(toy_hooks=HOOKS.replace("toygpu:launch", "toygpu:moved"), test_it=builds("first"))
    result = toy.run(DRY)
    assert result.ret != 0
    assert "cannot stand in for a GPU in toygpu (toygpu:moved cannot be hooked)" in " ".join(result.text.split())


def test_advise_says_how_to_switch_its_cache_on(toy):
    toy.write(test_it=builds("slow"))
    toy.run("--compile-timing-arch=sm_80").assert_outcomes(passed=1)
    text = " ".join(toy.compiletime("advise", "--stored").text.split())
    assert "kernels.slow does not use the disk cache" in text
    assert "pass keep=True to toygpu.build" in text


def test_init_sets_up_a_dry_run(toy):
    toy.write(test_it=builds("first"))
    toy.git("init", "-q", "-b", "main")
    result = toy.compiletime("init")
    assert result.ret == 0
    assert "The project uses toygpu, so the gate is a dry run" in " ".join(result.text.split())
    assert "compile_timing_dry_run = true" in result.text


def test_begin_line_charges_each_call_to_its_line_in_a_line_profile(toy):
    toy.write(test_it=builds("slow"))
    run = PytestCommand(["--compile-timing-arch=sm_80"], toy.path, dict(os.environ)).run(by_line=True).run
    [compilation] = tree.read(run)
    seconds = {
        (share.place.file, share.place.line, share.place.construct): share.seconds
        for share in compilation.shares
        if share.place.line
    }
    expected = {("kernels.py", 8, "a toy step"): 0.1, ("kernels.py", 9, "a toy step"): 0.6}
    assert seconds == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    "wrong",
    [
        {"dry_run": "toy_hooks.dry_run"},
        {"settings": {"TOY_OPT": 3}},
        {"assertions": "toy_testing"},
        {"compile_checks": {"toygpu": "check_grid"}},
        {"jit_switch_value": "toygpu.interpret"},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_a_manifest_names_the_argument_that_is_wrong(wrong):
    [name] = wrong
    with pytest.raises(TypeError, match=f"an Adapter's {name} "):
        Adapter("toygpu", "toygpu", "toy_hooks:install", **wrong)
