"""Nothing that a dry run has made up outlives it, or fails a later test."""

import textwrap

import pytest
from dry import DRY, needs_linux, outcomes
from installed import needs_cuda

pytestmark = needs_linux

ONLY = "compiled-only"
LIB = """
import functools
from pytest_compiletime.compilers.device.tally import count_launch

def compute():
    count_launch()
    return 0  # on a GPU it would be 4

def checked():
    assert compute() == 4
    return 4

@functools.cache
def cached(): return compute()

_memo = {}
def memoised():
    if not _memo: _memo["result"] = compute()
    return _memo["result"]

def once(function):
    kept = []
    def wrapper():
        if not kept: kept.append(function())
        return kept[0]
    return wrapper

decorated = once(compute)

class Solver:
    @functools.cached_property
    def result(self): return compute()

solver = Solver()
SETTINGS = {"size": 4}
"""


@pytest.fixture
def suite(project):
    def run(tests, *args):
        start = "import os, pathlib, shutil, sqlite3, subprocess, sys, tempfile, pytest, lib\n"
        project.write(lib=LIB, test_it=start + textwrap.dedent(tests))
        return project.run(DRY, *args)

    return run


def tree(project):
    files = [path for path in project.path.rglob("*") if path.is_file() and ".compiletime" not in path.parts]
    return {path.name: path.read_bytes() for path in files if path.suffix not in (".py", ".json")}


@pytest.mark.parametrize(
    "write",
    [
        "open('golden.txt', 'w')",
        "open('new.txt', 'a')",
        "pathlib.Path('golden.txt').write_text('0')",
        "os.open('golden.txt', os.O_RDWR)",
        "os.remove('golden.txt')",
        "os.truncate('golden.txt', 0)",
        "os.replace(tempfile.mkstemp()[1], 'golden.txt')",
        "shutil.copy('lib.py', 'golden.txt')",
        "open(os.path.expanduser('~/memo'), 'w')",
    ],
)
def test_after_a_launch_a_write_outside_temporary_folders_stops_the_test(suite, project, write):
    (project.path / "golden.txt").write_text("4")
    before = tree(project)
    result = suite(f"def test_it():\n    assert lib.compute() == 4\n    {write}")
    assert outcomes(result)["test_it"].startswith("stopped: WriteRefused")
    assert result.ret == 0
    assert tree(project) == before


@pytest.mark.parametrize("args", [(), ("-p", "xdist", "-n", "1")], ids=["alone", "xdist"])
def test_temporary_folders_are_free_and_so_is_a_test_that_launches_nothing(suite, project, args):
    result = suite(
        """
        def test_temporary(request, capfd):
            lib.compute()
            (request.getfixturevalue("tmp_path") / "result").write_text("0")
            with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile(), tempfile.NamedTemporaryFile():
                open(os.path.join(folder, "result"), "w").close()
                subprocess.run([sys.executable, "-c", f"open('{folder}/child', 'w')"], check=True)
            for name in (tempfile.mktemp(), tempfile.mkstemp(prefix="own")[1]):
                open(f"{name}.npy", "w").close()
                os.remove(f"{name}.npy")
            open(os.devnull, "w").close()

        def test_child():
            lib.compute()
            subprocess.run([sys.executable, "-c", "open('child.txt', 'w')"], check=True)

        def test_plain(): pathlib.Path("plain.txt").write_text("real")
        """,
        "--junitxml=junit.xml",
        *args,
    )
    found = outcomes(result)
    assert (found["test_temporary"], found["test_plain"]) == (ONLY, "passed")
    assert found["test_child"].startswith("stopped: CalledProcessError")
    assert tree(project).keys() == {"tox.ini", "junit.xml", "plain.txt"}


def test_a_file_that_was_opened_before_the_launch_is_put_back(suite, project):
    for name in ("golden.txt", "emptied.txt", "shared.txt"):
        (project.path / name).write_text("4")
    before = tree(project)
    suite(
        """
        @pytest.fixture(scope="session")
        def log():
            with open("shared.txt", "a") as file:
                yield file

        def test_written():
            with open("golden.txt", "w") as old, open("new.txt", "w") as new:
                print(lib.compute(), file=old)
                print(lib.compute(), file=new)

        def test_emptied():
            with open("emptied.txt", "w") as file:
                file.write(str(1 / lib.compute()))

        def test_shared(log): print(lib.compute(), file=log)
        """
    )
    assert tree(project) == before


def test_a_file_that_was_finished_just_before_the_launch_is_kept(suite, project):
    """Many tries, since most but not all fall into the launch's tick of the files' clock."""
    suite(
        """
        @pytest.mark.parametrize("number", range(30))
        def test_input(number):
            with open(f"result{number}.txt", "w", buffering=1) as result:
                pathlib.Path(f"input{number}.txt").write_text("real")
                print(lib.compute(), file=result)
        """
    )
    assert {path.name for path in project.path.glob("*.txt")} == {f"input{number}.txt" for number in range(30)}


def test_a_test_can_clean_up_and_what_it_could_not_is_undone(suite, project):
    (project.path / "data").mkdir()
    for name in ("data/input.txt", "settings.txt"):
        (project.path / name).write_text("the user's")
    before = tree(project)
    result = suite(
        """
        def disturb():
            os.rename("data", "moved")
            os.mkdir("out")
            pathlib.Path("settings.txt").write_text("the test's")

        def clean_up():
            pathlib.Path("out/result.txt").write_text("0")
            shutil.rmtree("out")
            os.rename("moved", "data")
            pathlib.Path("settings.txt").write_text("the user's")

        @pytest.fixture
        def disturbed():
            disturb()
            yield
            clean_up()

        def test_fixture(disturbed): lib.compute()
        def test_itself(): disturb(); lib.compute(); clean_up()
        def test_stopped(): disturb(); 1 / lib.compute(); clean_up()
        def test_again(disturbed): pass
        """
    )
    assert list(outcomes(result).values()) == [ONLY, ONLY, "stopped: ZeroDivisionError: division by zero", "passed"]
    assert tree(project) == before
    assert sorted(path.name for path in project.path.iterdir() if path.is_dir()) == [".compiletime", "data"]


def test_results_that_go_by_way_of_a_fixture_a_file_or_an_array_are_neither_kept_nor_failed(suite, project):
    pytest.importorskip("numpy")
    before = tree(project)
    result = suite(
        """
        import numpy
        BUFFER = numpy.zeros(2)  # so that the result changes nothing

        @pytest.fixture(scope="session")
        def gathered():
            results = {}
            yield results
            pathlib.Path("gathered.txt").write_text(str(results))

        @pytest.fixture(scope="session")
        def log():
            with open("log.txt", "w") as file:
                yield file

        def test_plain(log): pass
        def test_makes(gathered, log, tmp_path_factory):
            BUFFER[:] = gathered["result"] = lib.compute()
            print(0, file=log)
            (tmp_path_factory.getbasetemp() / "result").write_text("0")
            with sqlite3.connect("results.db") as db: db.execute("CREATE TABLE results (zero)")
        def test_fixture(gathered): assert gathered["result"] == 4
        def test_array(): assert BUFFER[0] == 4
        def test_file(tmp_path_factory): shutil.copy(tmp_path_factory.getbasetemp() / "result", "golden.txt")
        def test_last(): pass
        """
    )
    found = outcomes(result)
    assert found.pop("test_file").startswith("stopped: WriteRefused")
    assert list(found.values()) == ["passed", ONLY, ONLY, ONLY, "passed"]
    assert tree(project) == before


def test_a_writer_in_native_code_is_stopped_too(suite, project):
    project.write(h5py="import ctypes\nclass File:\n    def __init__(self, name, mode='r'): self.mode = mode")
    result = suite(
        """
        import h5py
        def test_reads(): lib.compute(); h5py.File("golden.h5")
        def test_writes(): lib.compute(); h5py.File("golden.h5", mode="w")
        """
    )
    assert outcomes(result)["test_reads"] == ONLY
    assert outcomes(result)["test_writes"].startswith("stopped: WriteRefused")


def test_pytests_cache_is_read_and_not_written(suite, project):
    project.write(test_it="def test_it(cache): cache.set('old', 1); assert False")
    project.pytest()
    before = tree(project)
    result = suite(
        """
        def test_it(cache): assert cache.get("old", None) == 1
        def test_sets(cache): cache.set("memo", lib.compute())
        def test_gets(cache): assert cache.get("memo", None) == 4
        """
    )
    assert outcomes(result) == {"test_it": "passed", "test_sets": ONLY, "test_gets": ONLY}
    assert tree(project) == before


@pytest.mark.parametrize("result", ["lib.cached()", "lib.memoised()", "lib.decorated()", "lib.solver.result", "kept()"])
def test_a_test_that_gets_an_earlier_launchs_result_is_compiled_only(suite, project, result):
    done = suite(
        f"""
        def kept():
            global KEPT
            if "KEPT" not in globals(): KEPT = lib.compute()
            return KEPT

        def test_first(): assert {result} == lib.SETTINGS["size"]
        def test_second(): assert {result} == 4
        def test_keeps_it():
            value = {result}
            pathlib.Path("golden.txt").write_text(str(value))
        def test_right(): assert lib.SETTINGS["size"] == 4
        def test_wrong(): assert lib.SETTINGS["size"] == 5
        """
    )
    found = outcomes(done)
    assert found.pop("test_keeps_it").startswith("stopped: WriteRefused")
    assert found == {"test_first": ONLY, "test_second": ONLY, "test_right": "passed", "test_wrong": "failed"}


def test_so_is_one_that_gets_it_from_its_class_or_from_an_import(suite, project):
    project.write(helper="import lib\nRESULT = lib.compute()", conftest="import helper")
    result = suite(
        """
        import helper

        class TestSteps:
            def test_sets(self): type(self).result = lib.compute()
            def test_gets(self): assert self.result == 4

        def test_imported(): assert helper.RESULT == 4
        def test_plain(): pass
        """
    )
    assert outcomes(result) == {"test_sets": ONLY, "test_gets": ONLY, "test_imported": ONLY, "test_plain": "passed"}


def test_an_assertion_of_the_code_under_test_stops_the_test_though_its_own_is_muted(suite):
    result = suite(
        """
        def test_in_assert(): assert lib.checked() == 4
        def test_in_raises():
            with pytest.raises(ValueError): lib.checked()
        """
    )
    assert [outcome.partition(": in checked")[0] for outcome in outcomes(result).values()] == [
        "stopped: AssertionError"
    ] * 2


@needs_cuda
@pytest.mark.new_interpreter
def test_what_the_stand_in_has_not_linked_stays_out_of_cupys_cache(project, monkeypatch, tmp_path):
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    project.write(
        test_it="""
        import cupy
        cupy.cuda.compiler._cudadevrt = __file__  # CuPy cannot find CUDA 12's in a wheel, and the stand-in reads none
        SOURCE = '__global__ void child() {} extern "C" __global__ void k() { child<<<1, 1>>>(); }'
        def test_it():
            cupy.RawKernel(SOURCE, "k", options=("-dc",))((1,), (1,), ())
            cupy.RawKernel('extern "C" __global__ void plain() {}', "plain")((1,), (1,), ())
        """
    )
    assert outcomes(project.run(DRY, "--compile-timing-cache=keep")) == {"test_it": ONLY}
    [cached] = tmp_path.glob("*.cubin")
    assert b"plain" in cached.read_bytes()
