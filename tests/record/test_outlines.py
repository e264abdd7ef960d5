"""What an outline holds of a function, and of CUDA C++."""

import importlib.util
import textwrap

import pytest

from pytest_compiletime.compilers.cupy.outlines import of_source
from pytest_compiletime.model.outlines import from_text
from pytest_compiletime.record import outlines


def outline_of(path, source, newline="\n"):
    path.write_text(textwrap.dedent(source), encoding="utf-8", newline=newline)
    spec = importlib.util.spec_from_file_location("lib", path)
    module = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return from_text(outlines.of_function(module.f))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("4", "5"),
        ("10**5000", "10**5001"),
        ("'a'", "'b'"),
        ("(1, (2, 3))", "(1, (2, 4))"),
        ("{'depth': 2}", "{'depth': 3}"),
        ("np.arange(9)", "np.arange(9)[::-1]"),
        ("np.zeros(3, 'i1,f8')", "np.zeros(4, 'i1,f8')"),
        ("np.float32", "np.float64"),
        ("np.dtype('f4')", "np.dtype('f8')"),
        ("np.float32(1)", "np.float32(2)"),
        ("{1, 'a'}", "{1, 'b'}"),
        ("type('C', (), {'pi': 1})", "type('C', (), {'pi': 2})"),
        ("type('C', (), {})(); X.pi = 1", "type('C', (), {})(); X.pi = 2"),
        ("type('C', (), {'__slots__': ['pi']})(); X.pi = 1", "type('C', (), {'__slots__': ['pi']})(); X.pi = 2"),
        (
            "type(np)('lib'); X.np = type(np)('lib.a'); X.np.pi = 1",
            "type(np)('lib'); X.np = type(np)('lib.a'); X.np.pi = 2",
        ),
        ("lambda n=1: n", "lambda n=2: n"),
        ("lambda: 1", "lambda: 2"),
        ("(lambda: Y); Y = 1", "(lambda: Y); Y = 2"),
    ],
)
def test_a_changed_global_shows_and_an_unchanged_one_does_not(tmp_path, one, other):
    def reads(name, value):
        return outline_of(
            tmp_path / name, f"import numpy as np\nX = {value}\ndef f():\n    return [X for _ in np.pi]"
        ).reads

    assert reads("a.py", one) == reads("b.py", one)
    assert reads("a.py", one) != reads("c.py", other)


def test_text_is_not_kept_and_no_code_of_the_users_is_run(tmp_path):
    source = """
        class Touchy:
            def __getattr__(self, name):
                raise SystemExit
            __repr__ = __eq__ = __getattr__
        import numpy as np
        TOKEN, THING, BOTH = np.str_("hunter2"), Touchy(), [Touchy(), "hunter2"]
        def f():
            return TOKEN, THING, BOTH
    """
    reads = outline_of(tmp_path / "a.py", source).reads
    assert set(reads) == {"TOKEN", "BOTH"}
    assert "hunter2" not in str(reads)


def test_an_attribute_is_not_taken_for_a_global_of_the_same_name(tmp_path):
    names = ", ".join(f"x.a{number}" for number in range(300))
    source = f"size = N = 1\ndef f(x):\n    return x.size, {names}, N"
    assert outline_of(tmp_path / "a.py", source).reads == {"N": "1"}


def test_only_the_start_of_a_huge_value_is_looked_at(tmp_path):
    def reads(name, last):
        source = f"X = [[0] * 900, [0] * 900 + [{last}]]\ndef f():\n    return X"
        return outline_of(tmp_path / name, source).reads

    assert reads("a.py", 1) == reads("b.py", 2)


def test_random_data_does_not_change_what_saving_compares(tmp_path):
    source = "import numpy as np\nX = np.random.default_rng().random(4)\ndef f():\n    return X"
    assert outline_of(tmp_path / "a.py", source).steady_reads == {"X": "array float64[4] "}


def test_marks_do_not_follow_line_ends(tmp_path):
    source = "def f():\n    x = 'é'\n    return x\n"
    marks = outline_of(tmp_path / "a.py", source).marks
    assert len(set(marks)) == 3
    assert outline_of(tmp_path / "b.py", source, "\r\n").marks == marks


def test_cpp_reads_its_headers_at_any_depth_and_its_constants(tmp_path):
    def reads(inner):
        (tmp_path / "outer.h").write_text('#include "inner.h"\n#include "outer.h"')
        (tmp_path / "inner.h").write_text(inner)
        source = '#include "outer.h"\n#include <cuda_fp16.h>'
        return from_text(of_source(source, [f"-I{tmp_path}", "-DN=4", "-DCUPY_KEY=1"])).reads

    first = reads("int a;")
    assert set(first) == {"outer.h", "inner.h", "N"}
    assert reads("int a; // a comment") == first
    assert [name for name, value in reads("int b;").items() if value != first[name]] == ["inner.h"]
