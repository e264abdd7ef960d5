"""The cache under stock numba: it hits in another checkout, and it is never stale."""

import random
import shutil

import pytest

KEPT = "--compile-timing-precompiled=kept"

LIBRARY = """
    import enum
    from collections import namedtuple

    import numba
    import numpy as np
    from numba import guvectorize, njit, prange, vectorize

    Pair = namedtuple("Pair", "low high")

    class Mode(enum.IntEnum):
        UP = 1

    class Negative(Exception):
        pass

    @njit(cache=True)
    def checked(x, scale=2):
        if x < 0:
            raise Negative("below zero")
        return x * scale

    @njit(fastmath={"nsz", "arcp", "contract", "afn"})
    def factorial(n):
        return 1 if n < 2 else n * factorial(n - 1)

    @njit(parallel=True)
    def total(a):
        result = 0.0
        for i in prange(a.size):
            result += a[i]
        return result

    @njit
    def mean(a):
        return total(a) / a.size

    @njit
    def apply(function, x):
        return Pair(function(x), Mode.UP)

    def adder(n):
        @njit
        def add(x):
            return x + n
        return add

    @vectorize(["float64(float64)"])
    def double(x):
        return 2 * x

    @guvectorize(["void(float64[:], float64[:])"], "(n)->()")
    def summed(a, out):
        out[0] = double(a.sum())
"""
TESTS = """
    import numba
    import numpy as np
    import pytest
    from lib import *

    def test_all():
        assert checked(2) == 4
        with pytest.raises(Negative):
            checked(-1)
        assert factorial(5) == 120
        assert mean(np.arange(5.0)) == 2
        assert apply(factorial, 3) == Pair(6, Mode.UP)
        assert type(apply(checked, 3)) is Pair
        assert [adder(n)(1) for n in (1, 2, 1)] == [2, 3, 2]
        assert double(np.ones(2)).sum() == 4
        assert summed(np.ones(3)) == 6
"""


def outcome(result):
    assert result.ret == 0, result.text
    found = result.report["precompiled"]
    return found["hits"], {miss["kernel"]: miss["reason"] for miss in found["misses"]}


def test_a_second_checkout_compiles_nothing_and_an_edit_only_what_it_reaches(project, tmp_path_factory):
    project.write(lib=LIBRARY, test_it=TESTS)
    _, misses = outcome(project.run(KEPT))
    assert misses["lib.mean"] == "not reached by the runs that have filled the folder"

    other = type(project)(tmp_path_factory.mktemp("checkout") / "other", project.start)
    shutil.copytree(project.path, other.path, ignore=shutil.ignore_patterns("__pycache__"))
    result = other.run(KEPT)
    hits, misses = outcome(result)
    assert hits == 12
    assert misses == {}
    assert "hits, which saved about" in result.text

    # The new `mean` links a loaded parallel function, and must start its threads when it is loaded in turn.
    other.write(lib=LIBRARY.replace("total(a) / a.size", "total(a) / len(a)"))
    assert outcome(other.run(KEPT))[1] == {"lib.mean": "an edit: the code of lib.mean changed"}
    assert outcome(other.run(KEPT))[1] == {}
    assert other.command(["pytest", KEPT], COMPILETIME_CHECK_HITS="1").ret == 0


def test_what_cannot_be_kept_compiles_as_usual_and_is_listed(project):
    project.write(
        test_it="""
        import ctypes
        import sys

        import numba
        import numpy as np
        import pytest
        from numba import njit

        LARGE = np.ones(200_000)
        LIMIT = 1
        labs = ctypes.CDLL(None).labs
        labs.argtypes, labs.restype = [ctypes.c_long], ctypes.c_long

        @njit
        def large(): return LARGE[0]

        @njit
        def foreign(): return labs(-1)

        @njit(parallel=True)
        def warns(): return 1

        @njit
        def even(n):
            if n == 0:
                return True
            return odd(n - 1)

        @njit
        def odd(n):
            if n == 0:
                return False
            return even(n - 1)

        @njit
        def limit(): return LIMIT

        @njit
        def late(): return limit()

        @njit
        def inspected(x): return x + 1

        def test_it(monkeypatch):
            class Local(Exception):
                pass

            @njit
            def raises(): raise Local

            with pytest.raises(Local):
                raises()
            with pytest.warns(numba.NumbaPerformanceWarning):
                warns()
            assert large() == foreign() == limit() == 1
            assert even(4) and odd(3)
            monkeypatch.setattr(sys.modules[__name__], "LIMIT", 2)
            assert late() == 1  # numba has frozen the old value in the callee
            assert inspected(1) == 2
            assert "add" in inspected.inspect_llvm(inspected.signatures[0])
        """
    )
    outcome(project.run(KEPT))
    _, misses = outcome(project.run(KEPT))
    reasons = {name.rpartition(".")[2]: reason for name, reason in misses.items()}
    assert "an array of over 1 MB" in reasons["large"]
    assert "labs in test_it.foreign" in reasons["foreign"]
    assert "a warning" in reasons["warns"]
    assert "in a circle" in reasons["even"]
    assert "cannot be imported" in reasons["raises"]
    assert "LIMIT in test_it.limit: it has changed" in reasons["late"]


def test_a_hit_leaves_its_callees_as_a_compilation_does(project):
    project.write(
        test_it="""
        import numba
        import pytest
        from numba import njit

        @njit
        def divide(a, b=0.0): return a / b

        @njit(error_model="numpy")
        def lenient(a): return divide(a)

        @njit
        def strict(a): return divide(a)

        @njit(parallel=True)
        def warns(): return 1

        @njit
        def caller(): return warns()

        def test_lenient_first():
            assert lenient(1.0) == strict(1.0) == divide(1.0) == float("inf")
            [result] = divide.overloads.values()
            assert "fdiv" in result.library.get_llvm_str()
            assert result.type_annotation.typemap["a"] == numba.float64
            assert result.metadata["pipeline_times"]
            with pytest.warns(numba.NumbaPerformanceWarning):
                warns()
            caller()

        def test_alone():
            with pytest.raises(ZeroDivisionError):
                strict(1.0)
            with pytest.warns(numba.NumbaPerformanceWarning):
                caller()
        """
    )
    outcome(project.run(KEPT, "-k", "lenient_first"))
    assert outcome(project.run(KEPT, "-k", "lenient_first"))[0] == 4
    assert "a callee has taken over other options" in outcome(project.run(KEPT, "-k", "alone"))[1]["test_it.strict"]


EDITED = """
    import operator

    import numpy as np
    from numba import njit, types
    from numba.extending import intrinsic, overload, overload_method, register_jitable

    CONSTANT = {constant}
    TABLE = np.array([0, {array}])

    @njit
    def callee(x, by={default}):
        return x * {callee} + by

    @register_jitable
    def jitable():
        return {jitable}

    def overloaded(): ...

    @overload(overloaded, target="cpu")
    def _():
        return lambda: {overload}

    @overload_method(types.Integer, "method")
    def _(x):
        return lambda x: {method}

    @overload(operator.matmul)
    def _(a, b):
        if isinstance(a, types.Integer):
            return lambda a, b: {operator}

    @intrinsic
    def low(typingctx):
        return types.int64(), lambda context, builder, signature, args: context.get_constant(types.int64, {intrinsic})

    @njit("{signature}(int64)")
    def declared(x):
        return x

    @njit(locals=dict(y=types.{locals}))
    def narrowed(x):
        y = x
        return y

    @njit(error_model="{option}")
    def divide(x):
        return 1.0 / x
"""
CALLER = """
    import numpy as np
    import pytest
    from numba import njit

    import lib

    def make(n):
        @njit
        def caller(x):
            named = lib.CONSTANT, lib.TABLE[1], lib.callee(0), lib.callee(1, 0), lib.jitable(), lib.overloaded()
            return named + (x.method(), x @ x, lib.low(), n), lib.declared(x), lib.narrowed(x)
        return caller

    @njit
    def divide(x):
        return lib.divide(x)

    @njit
    def last(a):
        return a[1]

    def test_it():
        numbers, declared, narrowed = make({closure})(257)
        assert numbers == (
            {constant}, {array}, {default}, {callee}, {jitable},
            {overload}, {method}, {operator}, {intrinsic}, {closure}
        )
        assert (declared, narrowed) == (np.int64(257).astype("{signature}"), np.int64(257).astype("{locals}"))
        assert raises(divide, 0.0) == ("{option}" == "python")
        assert raises(last, np.ones(2)[:1]) == bool({setting})

    def raises(function, argument):
        try:
            function(argument)
        except (ZeroDivisionError, IndexError):
            return True
        return False
"""
NUMBERS = (
    "constant",
    "array",
    "default",
    "callee",
    "jitable",
    "overload",
    "method",
    "operator",
    "intrinsic",
    "closure",
)
CHOICES = dict.fromkeys(NUMBERS, (1, 2, 3)) | {
    "signature": ("int64", "int8"),
    "locals": ("int64", "int8"),
    "option": ("python", "numpy"),
    "setting": (0, 1),
}


@pytest.mark.parametrize("seed", [0])
def test_no_edit_in_any_order_is_answered_with_old_code(project, seed):
    chance = random.Random(seed)
    now = {name: choices[0] for name, choices in CHOICES.items()}

    def run():
        project.write(lib=EDITED.format(**now), test_it=CALLER.format(**now))
        variables = {"NUMBA_BOUNDSCHECK": str(now["setting"]), "PYTHONDONTWRITEBYTECODE": "1"}
        result = project.command(["pytest", KEPT], **variables)
        assert result.ret == 0, now
        return result.text

    run()
    for name in chance.sample(sorted(CHOICES), len(CHOICES)):
        now[name] = chance.choice([each for each in CHOICES[name] if each != now[name]])
        assert "cannot be kept" not in run()
    assert "and 0 misses" in run()


def test_the_checking_mode_fails_on_other_code():
    from pytest_compiletime.kernels.stock import same_code

    code = "define i64 @_ZN1fB3v{0}B2ab(i64 %{1}) #{0} {{\n  %sum.{0} = add i64 %{1}, {2}\n  ret i64 %sum.{0}\n}}\n"
    same_code.check("f", code.format(11, "x", 1), code.format(22, "y", 1))
    with pytest.raises(AssertionError, match="the precompiled code of f differs"):
        same_code.check("f", code.format(11, "x", 1), code.format(11, "x", 2))
