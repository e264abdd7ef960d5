"""What a run records beside its spans: the compilers' settings, the tests that draw, and what was not collected."""

import os
import pickle
import sysconfig

import pytest
from generated import kernel, run
from toys import both_ways

from pytest_compiletime.commands import merge
from pytest_compiletime.compilers import settings
from pytest_compiletime.model.runs import Outcome

KEEP_THE_RUN = """
import pickle
from pytest_compiletime.plugin.assembly import Assembly

finish = Assembly.finish

def keep(*args):
    run = finish(*args)
    with open("run.pickle", "wb") as file:
        pickle.dump(run, file)
    return run

Assembly.finish = keep
"""


def recorded(project, *args):
    """Run pytest, and return the run as the plugin has put it together."""
    project.write(keep_the_run=KEEP_THE_RUN)
    project.pytest("--compile-timing", "-p", "keep_the_run", *args)
    return pickle.loads((project.path / "run.pickle").read_bytes())


@pytest.fixture
def variables(monkeypatch, tmp_path):
    """An environment with nothing in it, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {})
    return os.environ


def test_defaults_targets_and_harmless_variables_are_not_settings(variables):
    variables.update(NUMBA_OPT="3", NUMBA_BOUNDSCHECK="0", NUMBA_LOOP_VECTORIZE="1", JAX_ENABLE_X64="False")
    variables.update(NUMBA_CPU_NAME="generic", NUMBA_NUM_THREADS="2", TRITON_DEBUG="", NUMBA_DISABLE_JIT="0")
    variables.update(XLA_FLAGS="--xla_gpu_cuda_data_dir=/opt/cuda --xla_dump_to=dumps")
    assert settings.changed() == {}
    assert settings.disabled() == {}


def test_a_setting_has_one_spelling(variables):
    variables.update(JAX_ENABLE_X64="True", XLA_FLAGS=" --b=1  --xla_dump_to=/home/me --a=2", NUMBA_LOOP_VECTORIZE="0")
    assert settings.changed() == {
        "jax": {"JAX_ENABLE_X64": "1", "XLA_FLAGS": "--a=2 --b=1"},
        "numba": {"NUMBA_LOOP_VECTORIZE": "0"},
    }


def test_the_config_file_of_numba_counts_whether_or_not_a_test_imports_numba(project, monkeypatch):
    (project.path / ".numba_config.yaml").write_text("boundscheck: true\nopt: '1'\n")
    monkeypatch.setenv("NUMBA_OPT", "2")
    project.write(
        test_plain="def test_a(): pass",
        test_numba="from numba import config\ndef test_a(): assert (config.BOUNDSCHECK, config.OPT) == (1, 2)",
    )
    for file in ("test_plain.py", "test_numba.py"):
        info = recorded(project, file).info
        assert info.succeeded
        assert info.environment.settings["numba"] == {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "2"}


@both_ways
def test_what_a_conftest_sets_counts_and_what_a_test_leaves_behind_does_not(project, workers):
    project.write(
        conftest="import os\nos.environ.update(TRITON_DEBUG='1', JAX_DISABLE_JIT='true')",
        test_a="import os\ndef test_a(): os.environ.update(NUMBA_OPT='0', TRITON_INTERPRET='1')",
    )
    environment = recorded(project, *workers).info.environment
    assert environment.settings == {"triton": {"TRITON_DEBUG": "1"}}
    assert environment.disabled == {"jax": "JAX_DISABLE_JIT"}


@pytest.mark.parametrize(
    ("compiler", "code"),
    [
        ("numba", "import numba; numba.config.DISABLE_JIT = True"),
        ("jax", "import jax; jax.config.update('jax_disable_jit', True)"),
        ("triton", "import triton; triton.knobs.propagate_env = False; triton.knobs.runtime.interpret = True"),
    ],
)
def test_a_jit_that_the_suite_switches_off_in_code_is_disabled(project, compiler, code):
    pytest.importorskip(compiler)
    project.write(conftest=code, test_a="def test_a(): pass")
    assert list(recorded(project).info.environment.disabled) == [compiler]


@both_ways
def test_hypothesis_tests_draw(project, workers):
    project.write(
        test_a="""
        from hypothesis import given, settings, stateful, strategies

        few = settings(max_examples=1, deadline=None, database=None)

        @few
        @given(strategies.booleans())
        def test_given(x): pass

        class TestClass:
            @few
            @given(strategies.booleans())
            def test_method(self, x): pass

        @few
        class Machine(stateful.RuleBasedStateMachine):
            @stateful.rule()
            def step(self): pass

        TestMachine = Machine.TestCase

        def test_plain(): pass
        """
    )
    assert {result.test: result.draws for result in recorded(project, *workers).tests} == {
        "test_a.py::test_given": True,
        "test_a.py::TestClass::test_method": True,
        "test_a.py::TestMachine::runTest": True,
        "test_a.py::test_plain": False,
    }


@both_ways
def test_what_the_suite_keeps_from_being_collected_is_recorded(project, workers):
    test = "def test_a(): pass\n"
    files = {
        "conftest.py": "collect_ignore = ['test_listed.py', 'listed']\ncollect_ignore_glob = ['*_glob.py']\n"
        "def pytest_ignore_collect(collection_path): return collection_path.name == 'test_hook.py' or None",
        "test_skips.py": "import pytest\npytest.importorskip('no_such_module')",
        "test_broken.py": "import no_such_module",
        "test_class.py": "import pytest\nclass TestBad:\n @pytest.mark.parametrize('x', [1])\n def test_a(self): pass",
        "gpu/conftest.py": "import pytest\npytest.skip('no GPU', allow_module_level=True)",
        "env/pyvenv.cfg": "",
        **dict.fromkeys(["test_fine.py", "test_listed.py", "listed/test_b.py", "sub/test_glob.py"], test),
        **dict.fromkeys(["test_hook.py", "gpu/test_c.py", "test_option.py", "sub/test_pattern.py"], test),
        **dict.fromkeys([".hidden/test_d.py", "__pycache__/test_e.py", "build/test_f.py"], test),
    }
    for name, text in files.items():
        (project.path / name).parent.mkdir(exist_ok=True)
        (project.path / name).write_text(text)
    options = ["--ignore=test_option.py", "--ignore-glob=*_pattern.py", "--continue-on-collection-errors"]
    not_collected = recorded(project, *options, *workers).info.not_collected
    skipped = ["gpu", "listed", "sub/test_glob.py", "test_hook.py", "test_listed.py", "test_skips.py"]
    failed = ["test_broken.py", "test_class.py::TestBad"]
    assert not_collected == dict.fromkeys(skipped, Outcome.SKIPPED) | dict.fromkeys(failed, Outcome.FAILED)
    assert {type(outcome) for outcome in not_collected.values()} == {Outcome}


def test_joined_shards_lack_only_what_no_shard_collected():
    def shard(test, not_collected):
        whole = run(kernel(test, test))
        return whole._replace(info=whole.info._replace(not_collected=not_collected))

    first = shard("a.py::t", {"sub": Outcome.SKIPPED, "gpu.py": Outcome.SKIPPED, "bad.py": Outcome.SKIPPED})
    second = shard("sub/b.py::t", {"a.py": Outcome.SKIPPED, "bad.py": Outcome.FAILED})
    assert merge.join_shards([first, second]).info.not_collected == {
        "bad.py": Outcome.FAILED,
        "gpu.py": Outcome.SKIPPED,
    }


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs a free-threaded Python")
@pytest.mark.new_interpreter
def test_threads_compile_with_the_gil_off_and_each_kernel_is_recorded(project):
    project.write(
        test_a="""
        import sys
        from concurrent.futures import ThreadPoolExecutor
        import numba

        def test_a():
            with ThreadPoolExecutor(4) as pool:
                assert list(pool.map(lambda n: numba.njit(lambda x: x + n)(1), range(8))) == list(range(1, 9))
            assert not sys._is_gil_enabled()
        """
    )
    whole = recorded(project, "-W", "error")
    assert whole.info.succeeded
    assert whole.info.problems == []
    assert len(whole.compilations) == 8
