"""Each kind of advice is given for real kernels, and following it makes the work fall."""

import shutil

import pytest
from programs import cli

HEAD = "import functools\nimport numpy as np\nfrom numba import cfunc, guvectorize, njit, vectorize\n"
BODY = "\n".join(f"    for i in range(a.size):\n        a[i] += rate * {number}" for number in range(4))

SIGNATURES = f"""{HEAD}
@njit
def grow(a, rate, steps=1):
{BODY}

def call(a, rate, **options):
    {{call}}

def test_it():
    call(np.ones(4), 1.0, steps=2)
    call(np.ones(4), 1, steps=2)
    call(np.ones(8)[::2], 1.0)
"""
DECLARED = f"""{HEAD}
@njit({{jit}})
def grow(a, rate):
{BODY}

@vectorize({{ufunc}})
def half(x):
    return x / 2

@guvectorize({{gufunc}}"(n)->(n)")
def copy(x, out):
    for i in range(x.size):
        out[i] = x[i]

@njit(["f8(f8)"])
def only_from_a_kernel(x):
    return x

@vectorize(["f8(f8)"])
def only_on_an_array(x):
    return x

@cfunc("f8(f8)")
def only_from_c(x):
    return x

@njit
def caller(x):
    return only_from_a_kernel(x) + only_on_an_array(np.ones(2))[0]

def test_it():
    grow(np.ones(4), rate=1)
    half(np.ones(4, "f4"))
    copy(np.ones(4), np.ones(4))
    caller(1.0)

def test_nothing():
    pass
"""
FACTORY = f"""{HEAD}
{{decorator}}
def make(rate):
    @njit
    def grow(a):
{BODY.replace("    for", "        for").replace("        a[", "            a[")}
    return grow

def test_it():
    for _ in range(3):
        make(2.0)(np.ones(4))

def test_options():
    for fastmath in (False, True):
        njit(fastmath=fastmath)(plain)(1.0)

def plain(x):
    return x
"""
SLICE = f"""{HEAD}
@njit({{options}})
def copy(a, b):
    {{line}}

def test_it():
    copy(np.ones(4), np.ones(4))
"""


def work(project, *args):
    result = project.run(*args)
    assert result.ret == 0
    return sum(each["allocations"] for each in result.report["compilations"])


def advice(project, *args):
    done = project.compiletime("advise", "-v", *args)
    assert done.ret == 0
    assert "WARNING" not in done.text
    return done.text


@pytest.mark.parametrize("selection", [("-k", "outer"), ("test_it.py",), ("test_it.py::test_outer",)])
def test_a_narrowed_run_calls_no_signature_unneeded(project, selection):
    project.write(
        lib=f"{HEAD}@njit('(f8[::1], f8)')\ndef used(a, rate):\n{BODY}",
        test_it="import lib\ndef test_outer(): pass",
        test_used="import lib, numpy\ndef test_used(): lib.used(numpy.ones(2), 1.0)",
    )
    project.pytest("--compile-timing", *selection)
    text = project.compiletime("advise").text
    assert "did not run and may call any signature" in text
    assert "No change was found" in text


def test_needless_signatures(project):
    project.write(test_it=SIGNATURES.format(call="grow(a, rate, **options)"))
    before = work(project)
    text = advice(project)
    assert "test_it.grow has 3 signatures where 1 would do" in text
    assert "rate is float64 or int64: convert it with float()" in text
    assert "a is float64[::1] or float64[:]: if the kernel only reads it, pass it through np.ascontiguousarray" in text
    assert "steps is int64 or omitted(default=1): always pass it" in text
    assert "test_it.py:17 grow(a, rate, **options)" in text

    project.write(test_it=SIGNATURES.format(call="grow(np.ascontiguousarray(a), float(rate), options.get('steps', 1))"))
    assert work(project) < 0.4 * before


def test_signatures_that_no_test_called_and_what_compiles_at_import(project):
    lists = {
        "jit": '["(f8[::1], f8)", "(f4[::1], f4)", "(i8[::1], i8)"]',
        "ufunc": '["f4(f4)", "f8(f8)", "c16(c16)"]',
        "gufunc": '["(f4[:], f4[:])", "(f8[:], f8[:])"], ',
    }
    project.write(test_it=DECLARED.format(**lists))
    before = work(project)
    text = advice(project)
    assert "of the 3 signatures listed for test_it.grow, which compile at import" in text
    assert "not called: (float32[::1], float32), (int64[::1], int64)" in text
    assert "not called: (float64), (complex128)" in text
    assert "not called: (float32[:], float32[:])" in text
    assert "listed for test_it.only_" not in text
    assert "importing test_it compiles" in text

    project.write(test_it=DECLARED.format(jit="", ufunc="", gufunc=""))
    assert work(project) < 0.6 * before
    assert work(project, "-k", "nothing") < 0.1 * before


def test_a_factory(project):
    project.write(test_it=FACTORY.format(decorator=""))
    before = work(project)
    text = advice(project)
    assert "test_it.make.<locals>.grow is built 3 times" in text
    assert "put functools.cache on the function that makes it" in text
    assert "make(2.0)(np.ones(4))" in text
    assert "test_it.plain" not in text

    project.write(test_it=FACTORY.format(decorator="@functools.cache"))
    assert work(project) < 0.5 * before


def test_a_line_that_pulls_in_a_helper(project):
    project.write(test_it=SLICE.format(options="", line="b[:] = a"))
    before = work(project)
    text = advice(project)
    assert "1. about" in text
    assert "assigning an array to a slice pulls in" in text
    assert "a loop over the elements" in text
    assert "test_it.py:7 b[:] = a" in text

    project.write(test_it=SLICE.format(options="", line="for i in range(a.size): b[i] = a[i]"))
    assert work(project) < 0.1 * before


def test_the_disk_cache(project):
    project.write(test_it=SLICE.format(options="", line="b[:] = a"))
    before = work(project)
    assert "test_it.copy does not use the disk cache" in project.compiletime("advise", "--stored").text

    project.write(test_it=SLICE.format(options="cache=True", line="b[:] = a"))
    work(project, "--compile-timing-cache=keep")
    assert work(project, "--compile-timing-cache=keep") < 0.1 * before


def test_with_nothing_to_do_or_no_tests_to_run_it_says_so(project, tmp_path):
    project.write(test_it=f"{HEAD}def test_it():\n    njit(lambda: 1)()")
    result = project.run()
    assert "`compiletime advise` says what to change" in result.text
    assert "Nothing worth changing" in advice(project, "--", "-k", "it")

    db = shutil.copy(project.path / ".compiletime" / "timings.db", tmp_path)
    (project.path / "test_it.py").unlink()
    done = project.compiletime("advise", "1", "--db", db)
    assert done.ret == 0
    assert "WARNING the tests could not be run again" in done.text


@pytest.mark.usefixtures("project")
def test_with_no_database_it_says_how_to_make_one():
    done = cli("advise")
    assert done.ret == 2
    assert "pytest --compile-timing" in done.text
