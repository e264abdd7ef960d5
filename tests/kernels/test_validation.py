import re
import threading

import pytest

from pytest_compiletime.kernels import KernelCompiler
from pytest_compiletime.kernels.frontend import validation

cuda = pytest.importorskip("numba.cuda")

from numba.cuda import extending  # noqa: E402
from numba.cuda.cudadrv import nvvm  # noqa: E402

VECTOR = "void(int32[::1])"


def ours(fn, **options):
    return KernelCompiler(arch="sm_90", cache=False, **options).compile(fn, VECTOR).ptx


def stock():
    return cuda.compile_ptx(plain, VECTOR, cc=(9, 0))[0]


def unnamed(text):
    return re.sub(r"_Z\w+", "symbol", text)


def plain(out):
    out[0] = 1


def kernel_that(emit):
    @extending.intrinsic
    def special(typing_context, x):
        return x(x), lambda context, builder, signature, args: emit(builder, *args)

    def kernel(out):
        out[0] = special(out[1])

    return kernel


def fence(builder, value):
    builder.fence("seq_cst")
    return value


def misspell(builder, value):
    result = builder.add(value, value)
    result.opname = "plus"
    return result


@pytest.fixture
def verified(monkeypatch):
    units, real = [], nvvm.CompilationUnit.verify
    monkeypatch.setattr(nvvm.CompilationUnit, "verify", lambda unit: units.append(unit) or real(unit))
    return units


def test_it_is_off_by_default_and_changes_no_code(verified):
    unverified = ours(plain)
    assert verified == []
    assert unnamed(ours(plain, validate=True)) == unnamed(unverified)
    assert len(verified) == 1


@pytest.mark.parametrize(("emit", "reason"), [(fence, "Illegal instruction: fence"), (misspell, "instruction opcode")])
def test_a_failure_reads_the_same_with_it_off(verified, emit, reason):
    messages = []
    for validate in (False, True):
        with pytest.raises(Exception, match=reason) as caught:
            ours(kernel_that(emit), validate=validate)
        assert caught.value.__context__ is None
        # The parser gives a column, which moves with the length of a symbol.
        messages.append((caught.type, re.sub(r"\(\d+, \d+\)", "", unnamed(str(caught.value)))))
    assert messages[0] == messages[1]
    assert len(verified) == 2


def test_only_validation_finds_what_nvvm_tolerates():
    def section(builder, value):
        builder.function.section = "elsewhere"
        return value

    assert ".entry" in ours(kernel_that(section))
    with pytest.raises(Exception, match="section"):
        ours(kernel_that(section), validate=True)


def test_the_users_own_compiles_are_verified_inside_ours_and_after(verified):
    ours(kernel_that(lambda builder, value: stock() and value))
    assert len(verified) == 1
    stock()
    assert len(verified) == 2


def test_another_thread_is_verified(verified):
    with validation.mode(False):
        thread = threading.Thread(target=stock)
        thread.start()
        thread.join()
    assert len(verified) == 1


def test_one_of_ours_inside_another_has_its_own_setting(verified):
    ours(kernel_that(lambda builder, value: ours(plain, validate=True) and value))
    assert len(verified) == 1


def test_it_is_a_phase_only_when_on(project):
    project.write(
        test_it="""
        import pytest
        from pytest_compiletime.kernels import KernelCompiler

        def kernel(out):
            out[0] = 1

        @pytest.mark.parametrize("validate", [False, True])
        def test_it(validate):
            KernelCompiler(arch="sm_90", cache=False, validate=validate).compile(kernel, "void(int32[::1])")
        """
    )
    off, on = (each["phases"] for each in project.run().report["compilations"])
    assert set(on) - set(off) >= {"validate"}
    assert "codegen" in off
