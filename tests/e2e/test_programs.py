"""`compiletime run`: a program runs as under `python`, and its run is gated and explained like a suite's."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pytest_compiletime.record import private
from pytest_compiletime.runner.programs import ProgramCommand

RUN = [sys.executable, "-P", "-m", "pytest_compiletime", "run"]
LIB = """
    import numba

    @numba.njit("float64(float64)")
    def eager(x):
        return 2 * x

    @numba.njit
    def helper(x):
        return x + 1

    @numba.njit
    def total(n):
        result = helper(n)
        return result
"""
LOOPS = "".join(
    f"for i in range(n):\n            for j in range(i):\n                result += i * j % {k}\n        "
    for k in range(3, 9)
)
SLOWER = LIB.replace("return result", f"{LOOPS}return result")
SCRIPT = "import lib\nprint(lib.total(3))"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and fork")


def under_both(*args, **options):
    """Run a program under `python` and under `compiletime run`, and check that only our summary tells them apart."""
    plain, recorded = (subprocess.run([*start, *args], capture_output=True, **options) for start in (RUN[:1], RUN))
    print(recorded.stderr.decode())
    assert (recorded.returncode, recorded.stdout) == (plain.returncode, plain.stdout)
    assert recorded.stderr.startswith((plain.stderr + b"\nCompiling took", plain.stderr + b"\nNothing was compiled"))
    return recorded


def kernels(project):
    return sorted(name for (name,) in project.sql("SELECT kernel FROM spans WHERE compiler != '' AND NOT internal"))


def follow(project, result, label, **variables):
    """Run the command that an output offers under a label."""
    [line] = re.findall(rf"^  {label}: +(.*)", result.stderr, re.MULTILINE)
    return project.command(shlex.split(line.replace('"..."', "needed")), **variables)


# As under `python`

SURROUNDINGS = """
import os, sys
print(sys.argv, repr(sys.path[0]), __name__, globals().get("__file__"), __spec__ and __spec__.name)
print(sorted(globals()), sys.flags, os.getcwd())
sys.stdout.flush()
sys.stdout.buffer.write(sys.stdin.buffer.read()[::-1])
print("a warning", file=sys.stderr)
"""


@pytest.mark.parametrize(
    "program", [["app/__main__.py"], ["app"], ["-m", "app"], ["-mapp"], ["-c", SURROUNDINGS]], ids=lambda each: each[0]
)
def test_a_program_has_the_arguments_and_streams_that_python_gives_it(project, program):
    (project.path / "app").mkdir()
    (project.path / "app" / "__main__.py").write_text(SURROUNDINGS)
    done = under_both(*program, "--save", "-v", "--", "--help", "", input=b"\xff\x00in")
    assert done.stdout.endswith(b"ni\x00\xff")


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("import sys; sys.exit(7)", 7),
        ("import sys; sys.exit('text')", 1),
        ("import os; os._exit(3)", 3),
        ("def f(): 1 / 0\nf()", 1),
        ("def", 1),
        ("import numba; numba.njit(lambda x: x.nothing)(1)", 1),
        ("import numba\ntry: numba.njit('i8(i8)')(lambda x: x.nothing)\nexcept Exception: raise ValueError", 1),
        pytest.param("raise KeyboardInterrupt", -signal.SIGINT, marks=posix),
        pytest.param("import os; os.kill(os.getpid(), 9)", -9, marks=posix),
    ],
)
def test_a_program_that_fails_keeps_its_status_and_its_traceback(project, code, status):
    assert under_both("-c", code).returncode == status


def test_what_threads_children_and_exit_handlers_compile_is_recorded(project):
    project.write(
        main="""
        import atexit, multiprocessing, pickle, threading
        import numba

        class Job: pass

        @numba.njit
        def in_child(x): return x + 1

        @numba.njit
        def in_thread(x): return x + 2

        @numba.njit
        def at_exit(x): return x + 3

        def work(job):
            print(in_child(1), flush=True)

        def late():
            threading.main_thread().join()
            print(in_thread(1))

        if __name__ == "__main__":
            for method in {"spawn", "fork"}.intersection(multiprocessing.get_all_start_methods()):
                job = pickle.loads(pickle.dumps(Job()))
                child = multiprocessing.get_context(method).Process(target=work, args=[job])
                child.start()
                child.join()
            atexit.register(lambda: print(at_exit(1)))
            threading.Thread(target=late).start()
        """
    )
    children = len(under_both("main.py").stdout.split()) - 2
    assert kernels(project) == ["__main__.at_exit", *["__main__.in_child"] * children, "__main__.in_thread"]


def test_a_program_that_skips_its_exit_handlers_is_gated_all_the_same(project):
    project.write(lib=LIB, main=f"{SCRIPT}\nimport os\nos._exit(0)")
    assert project.compiletime("run", "--save", "main", "main.py").ret == 0
    project.write(lib=SLOWER)
    assert "lib.total: " in project.compiletime("run", "--baseline", "main", "main.py").stderr


def test_a_file_named_like_a_standard_module_is_not_run_by_us(project):
    project.write(platform="print('once')")
    assert under_both("platform.py").stdout == b"once\n"


COUNTS_SIGNALS = """
import os, signal, sys, time
heard = []
signal.signal(int(sys.argv[1]), lambda *_: heard.append(1))
print(os.getpid(), flush=True)
while not heard:
    time.sleep(0.01)
print("heard", flush=True)
sys.stdin.read()
print(len(heard))
"""


def started(*args, first=":"):
    command = ["sh", "-c", f'{first}; exec "$@"', "sh", *RUN, *args]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
    pid = int(process.stdout.readline())
    time.sleep(0.2)  # for the command to set its handlers, which it does just after starting the program
    return process, pid


@posix
@pytest.mark.parametrize("to_group", [False, True], ids=["to the command", "to the group, as Ctrl-C"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("first", [":", "trap '' INT TERM"], ids=["as usual", "ignored by the shell"])
def test_a_signal_reaches_the_program_once(project, number, to_group, first):
    process, _ = started("-c", COUNTS_SIGNALS, str(int(number)), first=first)
    os.kill(-process.pid if to_group else process.pid, number)
    assert process.stdout.readline() == b"heard\n"
    time.sleep(0.4)  # in which a second one would come
    assert (process.communicate()[0], process.returncode) == (b"1\n", 0)


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_killing_the_command_ends_the_program(project, name):
    process, _ = started("-c", "import os, time; print(os.getpid(), flush=True); time.sleep(600)")
    process.send_signal(signal.Signals[name])
    process.communicate(timeout=60)  # which waits until the program has closed its output too
    assert process.returncode == -signal.Signals[name]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "Give a script"),
        (["-m"], "Give a script"),
        (["-"], "cannot be read from the input"),
        (["absent.py"], "there is no script absent.py"),
        (["--arch", "big", "main.py"], "--arch: cannot read 'big'"),
        (["--confirm", "long", "main.py"], "--confirm"),
        (["--baseline", "b.json", "main.py"], "Save this one with --save=b.json"),
        (["--report", "r.xyz", "main.py"], "r.xyz"),
    ],
)
def test_bad_input_is_refused_before_the_program_runs(project, args, message):
    project.write(main="print('ran')")
    result = project.compiletime("run", *args)
    assert (result.ret, result.stdout) == (2, "")
    assert message in result.text


@posix
def test_a_python_that_does_not_join_the_recording_is_noticed(project):
    python = project.path / "python"
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -S "$@"')
    python.chmod(0o700)
    run = ProgramCommand(["-c", "pass"], project.path, os.environ, str(python)).run().run
    assert "pytest_compiletime.pth" in run.info.problems[0]


# The summary


def test_the_summary_has_the_imports_and_then_each_first_call(project):
    project.write(lib=LIB, main=f"{SCRIPT}\nlib.total(3.0)")
    result = project.compiletime("run", "--report", "r.json", "main.py")
    time = r"[\d.]+ m?s"
    tables = rf"import compilations module {time} 1 lib first call .* function {time} {time} 4 lib.total (?!\d)"
    assert re.search(tables, result.text)
    assert len(json.loads(Path("r.json").read_text())["compilations"]) == 5
    assert set(project.sql("SELECT kernel, test, origin FROM spans")) == {
        ("lib.eager", None, "lib"),
        ("lib.helper", "main.py", None),
        ("lib.total", "main.py", None),
    }


def test_jaxs_steps_are_one_compilation_and_a_last_trace_is_kept(project):
    pytest.importorskip("jax")
    project.write(
        main="""
        import jax, numpy
        def whole(x): return jax.lax.sin(x)
        def traced(x): return jax.lax.cos(x)
        jax.jit(whole)(numpy.ones(3))
        jax.jit(traced).trace(numpy.ones(3))
        """
    )
    assert project.compiletime("run", "main.py").ret == 0
    assert kernels(project) == ["__main__.traced", "__main__.whole"]


# Gating


@pytest.mark.parametrize("baseline", ["b.json", "main"])
def test_programs_that_compile_one_kernel_share_a_baseline(project, baseline):
    project.write(lib=LIB, one=SCRIPT, two=SCRIPT, three="import lib\nlib.helper(1.5)", four=SCRIPT)
    programs = [["one.py"], ["-m", "two"], ["three.py"]]

    def gate(program):
        return project.compiletime("run", "--baseline", baseline, *program)

    for program in programs:
        assert project.compiletime("run", "--save", baseline, *program).ret == 0
    for program in programs:
        result = gate(program)
        assert result.ret == 0
        assert re.search(rf"PASSED compile time: .* \([+-]\d%\) against {baseline}$", result.text)
    unknown = gate(["four.py"])
    assert unknown.ret == 1
    assert "the baseline has no figures for four.py" in unknown.text

    project.write(lib=SLOWER)
    results = [gate(program) for program in programs]
    assert [each.ret for each in results] == [1, 1, 0]
    assert follow(project, results[0], "accept").ret == 0
    assert [gate(program).ret for program in programs[:2]] == [0, 1]


def test_a_script_and_a_suite_do_not_stand_in_for_each_other(project):
    project.write(lib=LIB, main=SCRIPT, test_lib="import lib\ndef test_total(): lib.total(3)")
    project.git("init", "-qb", "main")
    project.git("add", ".")
    project.git("commit", "-qm", "Begin")
    assert project.compiletime("run", "--save", "b.json", "main.py").ret == 0
    result = project.pytest("--compile-timing-baseline=b.json")
    assert result.ret == 1
    assert "the baseline has no figures for the tests" in result.text
    assert project.pytest("--compile-timing-save=b.json").ret == 0
    assert project.compiletime("run", "--baseline", "b.json", "main.py").ret == 0

    # A later commit that has only a script's run does not hide the suite's.
    project.git("commit", "--allow-empty", "-qm", "Go on")
    project.compiletime("run", "main.py")
    project.git("checkout", "-qb", "topic")
    project.git("commit", "--allow-empty", "-qm", "Branch")
    assert "PASSED compile time" in project.pytest("--compile-timing-baseline=git:main").text


def test_other_arguments_have_their_own_figures_and_the_nearest_stand_in(project):
    project.write(lib=LIB, main="import sys, lib\nfor text in sys.argv[1:]: lib.total(eval(text))")
    project.compiletime("run", "--save", "b.json", "main.py", "1")
    assert project.compiletime("run", "--baseline", "b.json", "main.py", "1", "2.5").ret == 1
    project.compiletime("run", "--save", "b.json", "main.py", "1", "2.5")
    for args in (["1"], ["1", "2.5"]):
        assert project.compiletime("run", "--baseline", "b.json", "main.py", *args).ret == 0


def test_a_script_is_the_same_from_any_folder(project):
    project.write(main=f"{LIB}\n    total(3)")
    (project.path / "below").mkdir()
    project.compiletime("run", "--save", "b.json", "./main.py")
    for script in ("../main.py", project.path / "main.py"):
        words = ["compiletime", "run", "--baseline", "../b.json", script]
        assert "PASSED" in project.command(words, project.path / "below").text
    assert project.sql("SELECT DISTINCT file FROM spans") == [("main.py",)]


def test_a_failed_program_keeps_its_status_and_is_not_saved(project):
    project.write(lib=LIB, main=f"{SCRIPT}\nraise SystemExit(5)")
    result = project.compiletime("run", "--save", "b.json", "main.py")
    assert result.ret == 5
    assert "REFUSED" in result.text
    assert not Path("b.json").exists()


SLEEPS = """
    import os, time, numba
    from numba.extending import overload

    def stub(x): ...

    @overload(stub)
    def typed(x):
        time.sleep(float(os.environ["DELAY"]))
        return lambda x: x

    numba.njit(lambda x: stub(x))(1)
    with open("runs", "a") as file:
        file.write(".")
"""


@pytest.mark.timed
def test_a_suspect_is_never_green_and_the_program_runs_again_only_if_that_is_allowed(project):
    project.write(main=SLEEPS)
    project.command(["compiletime", "run", "--save", "main", "main.py"], DELAY="0")
    gate = ["compiletime", "run", "--baseline", "main"]
    once = project.command([*gate, "main.py"], DELAY="1.5")
    assert (once.ret, Path("runs").read_text()) == (1, "..")
    assert "cannot judge" in once.text
    assert "--confirm=5min" in once.text

    confirmed = project.command([*gate, "--confirm=5min", "main.py"], DELAY="1.5")
    assert confirmed.ret == 1
    assert "cannot judge" not in confirmed.text
    assert len(Path("runs").read_text()) > 3


@pytest.mark.timed
def test_a_program_that_may_run_again_gets_its_lines(project):
    project.write(lib=LIB, main=SCRIPT)
    project.compiletime("run", "--save", "main", "main.py")
    project.write(lib=SLOWER)
    result = project.compiletime("run", "--baseline", "main", "--confirm", "5min", "main.py")
    assert re.search(r"lib\.py:\d+ \| +(for|result)", result.stderr)
    assert len(result.outlines) == 1


def test_a_dry_run_keeps_no_result_and_excuses_a_failed_check(project):
    pytest.importorskip("numba_cuda")
    project.write(
        main="""
        import numpy
        from numba import cuda

        @cuda.jit
        def fill(a): a[0] = 1

        a = cuda.to_device(numpy.zeros(1))
        with open("result", "w") as file:
            fill[1, 1](a)
            file.write(str(a.copy_to_host()))
        assert a.copy_to_host()[0] == 1
        """
    )
    Path("result").write_text("real")
    result = project.compiletime("run", "--dry-run", "--arch", "sm_80", "--save", "main", "main.py")
    assert (result.ret, Path("result").read_text()) == (0, "real")
    assert "The program stopped early" in result.text
    assert project.sql("SELECT target FROM spans WHERE kernel = '__main__.fill'") == [("sm_80",)]
    assert "a[0] = 1" in project.compiletime("explain", "fill").text

    project.write(main=Path("main.py").read_text().replace("a[0] = 1", "a[0] = a.nothing"))
    assert project.compiletime("run", "--dry-run", "main.py").ret == 1


# The other commands


def test_explain_advise_ab_and_bisect_work_on_a_programs_run(project):
    project.write(lib=LIB)
    project.git("init", "-qb", "main")
    for number, source in enumerate([LIB, LIB + "\n", SLOWER, SLOWER + "\n"]):
        project.write(lib=source)
        project.git("add", "lib.py")
        project.git("commit", "-qm", f"Step {number}")
        if number == 0:
            project.write(main="import sys, lib\nlib.total(int(sys.argv[1]))")  # no commit has it
            first = project.compiletime("run", "--save", "b.json", "main.py", "3")
    [advise] = re.findall(r"`(compiletime advise.*?)`", first.text)
    result = project.compiletime("run", "--baseline", "b.json", "main.py", "3")

    assert "result += i * j" in follow(project, result, "explain").text
    advised = project.command(shlex.split(advise))
    assert "running main.py of run 1 again" in advised.text
    assert "WARNING" not in advised.text
    for which in (["--run", "2"], ["--", "run", "main.py", "3"]):
        compared = project.compiletime("ab", "--base", "HEAD~2", *which)
        assert compared.ret == 1
        assert "lib.total: " in compared.text
    found = project.compiletime("bisect", "--good", "HEAD~3")
    assert found.ret == 0
    assert "Step 2" in found.stdout


def test_no_secret_and_no_path_is_kept(project, tmp_path, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "from-the-environment")
    project.write(lib=LIB)
    code = "import lib; lib.total(3); password = 'in-the-code'"
    args = ["-c", code, "from-the-environment", "--api-key", "typed-out", f"--out={tmp_path}", project.path / "data"]
    project.compiletime("run", "--save", "b.json", *args)
    monkeypatch.setenv("SERVICE_TOKEN", "another-one-today")
    args[2] = "another-one-today"
    project.write(lib=SLOWER)
    result = project.compiletime("run", "--baseline", "b.json", "--report", "r.md", "--report", "r.html", *args)
    assert "stood in" not in result.text
    assert "import lib" not in Path("b.json").read_text()

    stored = str(project.sql("SELECT info FROM runs")).encode()
    kept = stored + b"".join(Path(name).read_bytes() for name in ("b.json", "r.md", "r.html"))
    for text in ("from-the-environment", "another-one-today", "typed-out", "in-the-code", tmp_path, project.path):
        assert str(text).encode() not in kept
    assert "typed-out" not in result.text
    assert "give it again" in project.compiletime("explain", "total").text
    assert "result += i * j" in follow(project, result, "explain").text


def test_a_secret_that_a_kernel_is_specialised_on_is_not_kept(project):
    project.write(main="import numba, sys\n@numba.njit\ndef f(x): return numba.literally(x)\nf(sys.argv[2])")
    assert project.compiletime("run", "--save", "b.json", "main.py", "--api-key", "typed-out").ret == 0
    assert "Literal[str](<env>)" in Path("b.json").read_text()
    assert "typed-out" not in Path("b.json").read_text() + str(project.sql("SELECT * FROM runs, spans"))


@pytest.mark.parametrize(
    "words",
    [
        ["--clientSecret", "s3cr3t"],
        ["--passphrase", "s3cr3t"],
        ["--auth", "s3cr3t"],
        ["--password=a s3cr3t"],
        ["postgres://u:p@s3cr3t@db/x"],
        ["redis://:a/s3cr3t@db"],
        ["https://s3cr3t@host/x"],
    ],
)
def test_a_secret_is_found_however_it_is_written(words):
    assert "s3cr3t" not in str(private.without_secrets(words))
    assert "s3cr3t" in str(private.secrets_in(words))


def test_a_word_that_only_ends_like_a_secret_is_kept():
    words = ["--monkey", "rhesus", "--bypass=cache", "https://host/x"]
    assert private.without_secrets(words) == words


def test_two_files_outside_the_project_are_two_setups(project, tmp_path):
    project.write(lib=LIB)
    code = "import lib, sys; lib.total(3); sys.argv[1].endswith('big') and lib.total(3.0)"
    for name in ("big", "small"):
        project.compiletime("run", "--save", "b.json", "-c", code, tmp_path / name)
    assert project.compiletime("run", "--baseline", "b.json", "-c", code, tmp_path / "big").ret == 0


def test_code_that_is_given_as_a_script_is_refused(project):
    assert "there is no script" in project.compiletime("run", "a" * 300).text


def test_a_script_from_outside_the_project_is_named_without_its_folder(project, tmp_path):
    (tmp_path / "far.py").write_text("import numba\n@numba.njit\ndef f(x): return x + 1\nf(1)")
    result = project.compiletime("run", "--save", "b.json", tmp_path / "far.py")
    assert str(tmp_path) not in Path("b.json").read_text() + str(project.sql("SELECT * FROM runs, spans"))
    assert project.compiletime("run", "--baseline", "b.json", tmp_path / "far.py").ret == 0
    [advise] = re.findall(r"`(compiletime advise.*?)`", result.text)
    assert "WARNING" not in project.command(shlex.split(advise)).text
