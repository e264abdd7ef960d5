"""With the real compilers, a failure names the option or the token that is to blame, and `advise` has its cure."""

import re

from installed import needs

GATE = ("--compile-timing-baseline=base.json", "--compile-timing-explain=5min", "--compile-timing-min-delta=0")
DRY_RUN = "--compile-timing-dry-run"


def save(project, *args, **modules):
    project.write(**modules)
    assert project.run("--compile-timing-save=base.json", *args).ret == 0


def gate(project, *args, **modules):
    project.write(**modules)
    result = project.run(*GATE, *args)
    assert result.ret == 1
    return result.text, next(each for each in result.report["findings"] if each["scope"] == "kernel")


def blamed(finding):
    return {(line["file"], line["line"]) for line in finding["lines"]}


INLINED = """\
    from numba import njit

    @njit(
        {option}
    )
    def clip(x):
        if x < 0.0:
            return 0.0
        if x > 1.0:
            return 1.0
        return x

    @njit
    def total(x):
        return {calls}
""".replace("{calls}", " + ".join(f"clip(x - {each})" for each in range(24)))
CALL_TOTAL = "import lib\ndef test_it():\n    lib.total(2.0)"


def test_a_callee_that_is_now_inlined_is_blamed_at_its_option(project):
    save(project, lib=INLINED.format(option=""), test_lib=CALL_TOTAL)
    text, finding = gate(project, lib=INLINED.format(option='inline="always",'))
    assert 'its callee clip: inline="always" is new, at lib.py:4' in text
    assert blamed(finding) == {("lib.py", 4)}
    assert "it now calls" not in text
    assert "source unchanged" not in text


def test_a_baseline_without_options_gives_no_option_as_a_cause(project):
    save(project, lib=INLINED.format(option="fastmath=True"), test_lib=CALL_TOTAL)
    baseline = project.path / "base.json"
    baseline.write_text(re.sub(r";@(fastmath=True)?", "", baseline.read_text()))
    text, _ = gate(project, lib=INLINED.format(option='fastmath=True, inline="always"'))
    assert "clip is now inlined into it" in text
    assert " is new" not in text
    assert "new line" not in text


CHECKED = """\
    import numpy as np
    from numba import njit

    def plain(a):
        return a[0] + a[1] * a[2] + a[3] * a[4] + a[5] * a[6] + a[7]

    jitted = njit(plain, {options})

    def test_it():
        jitted(np.ones(8))
"""


def test_an_option_outside_a_decorator_is_named_without_a_line(project):
    save(project, test_lib=CHECKED.format(options="fastmath=True, error_model='python'"))
    text, _ = gate(project, test_lib=CHECKED.format(options="boundscheck=True"))
    assert "boundscheck=True is new fastmath=True is gone" in text
    assert "error_model" not in text


TRITON = """\
    import triton, triton.language as tl
    from triton.runtime.jit import MockTensor

    CONFIGS = [triton.Config({{"BLOCK": block}}, num_warps=warps) for block in (64, 128) for warps in {warps}]

    @triton.autotune(
        CONFIGS,
        key=[],
    )
    @triton.jit({options})
    def fill(out, n, BLOCK: tl.constexpr):
        tl.store(out + tl.arange(0, BLOCK), 1.0, mask=tl.arange(0, BLOCK) < n)

    def test_it():
        for n in {sizes}:
            fill.warmup(MockTensor(tl.float32), n, grid=(1,))
"""


@needs("triton")
def test_more_configurations_are_blamed_on_the_autotuner(project):
    save(project, DRY_RUN, test_lib=TRITON.format(warps=[1], options="", sizes=[5]))
    text, finding = gate(project, DRY_RUN, test_lib=TRITON.format(warps=[1, 2, 4], options="", sizes=[5]))
    assert "2 configurations became 6; num_warps gained 2 and 4, at test_lib.py:7" in text
    assert "from 2 signatures to 6: num_warps is 2 or 4, was 1" in text
    assert blamed(finding) == {("test_lib.py", 7)}
    assert "autotuning compiles test_lib.fill in 6 configurations" in project.compiletime("advise", "--stored").text


@needs("triton")
def test_new_signatures_name_the_option_that_had_spared_them(project):
    save(project, DRY_RUN, test_lib=TRITON.format(warps=[1], options="do_not_specialize=['n']", sizes=[5, 1, 32]))
    text, _ = gate(project, DRY_RUN, test_lib=TRITON.format(warps=[1], options="", sizes=[5, 1, 32]))
    assert 'do_not_specialize=["n"] is gone' in text
    assert "from 2 signatures to 6: n is 1 or i32:16, was i32" in text
    advice = project.compiletime("advise").text
    assert "has 6 signatures where 2 would do" in advice
    assert "n is i32, 1, i32:16: list it in do_not_specialize" in advice


SOURCES = '''\
    OTHER = """
    extern "C" __global__ void other(float* out) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
    }
    """
    SCALE = """extern "C" __global__ void scale(float* out) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        out[i] *= {factor};
    }}"""
'''
RAW = """\
    import cupy, sources

    def test_it():
        for factor in {factors}:
            cupy.RawKernel(sources.SCALE.format(factor=factor), "scale", options={options}).compile()
"""


@needs("cupy")
def test_a_number_in_generated_source_is_shown_at_its_line(project):
    save(project, DRY_RUN, sources=SOURCES, test_lib=RAW.format(factors=[2], options=()))
    text, finding = gate(project, DRY_RUN, test_lib=RAW.format(factors=[2, 3, 4], options=()))
    cause = "the 2 in `out[i] *= 2;` (sources.py:8) becomes 3 or 4; pass that number as an argument"
    assert all(part in text for part in cause.split("; pass"))
    assert (finding["file"], finding["line"]) == ("sources.py", 6)
    assert cause in project.compiletime("advise").text

    text, _ = gate(project, DRY_RUN, test_lib=RAW.format(factors=[2, 3], options=("--use_fast_math",)))
    assert 'options=["--use_fast_math"] is new' in text


ELEMENTWISE = """\
    import cupy

    def test_it():
        x = cupy.empty(4, "f4")
        for power in (2, 3, 4):
            cupy.ElementwiseKernel("T x", "T y", f"y = pow(x, (T){power})", "raised")(x)
        for sign in "+*":
            cupy.ElementwiseKernel("T x", "T y", f"y = x {sign} x", "combined")(x)
"""


@needs("cupy")
def test_only_a_number_in_an_elementwise_kernel_can_be_an_argument(project):
    project.write(test_lib=ELEMENTWISE)
    assert project.run("--compile-timing", DRY_RUN).ret == 0
    advice = project.compiletime("advise").text
    assert "the 2 in `y = pow(x, (T)2);` becomes 3 or 4; pass that number as an argument" in advice
    assert "combined" not in advice


DEFAULTS = """\
    import numba
    from numba import cuda

    @cuda.jit("void(float32[::1])")
    def plain(x):
        x[0] = 1

    @cuda.jit("void(float32[::1])", max_registers=32)
    def limited(x):
        x[0] = 1

    @numba.guvectorize(["(f8[:], f8[:])"], "(n)->(n)", fastmath=True)
    def general(x, out):
        out[0] = 1

    def test_it():
        pass
"""


@needs("numba_cuda")
def test_a_baseline_holds_only_the_options_that_were_given(project):
    save(project, DRY_RUN, test_lib=DEFAULTS)
    options = re.findall(r";@(\w+=\w+)", (project.path / "base.json").read_text())
    assert sorted(options) == ["fastmath=True", "max_registers=32"]
