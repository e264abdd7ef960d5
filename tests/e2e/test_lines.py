"""Cost by line with the real compilers: in a failure, and from `compiletime explain`."""

import json

import pytest

EXPLAIN = "--compile-timing-explain=5min"
ANY_SIZE = "--compile-timing-min-delta=0"
ARCH = "--compile-timing-arch=sm_90"

NUMBA = """\
    import numpy as np
    from numba import njit

    SCALE = 2

    @njit
    def inner(a):
        s = a[0] * SCALE
        {extra}
        return s

    @njit
    def outer(a):
        return inner(a) + 1
"""
CALL_OUTER = "import numpy as np, lib\ndef test_it():\n    assert lib.outer(np.ones(4)) {check}"


def gate_edit(project, before, after, *args):
    project.write(**before)
    assert project.run("--compile-timing-save=main", *args).ret == 0
    project.write(**after)
    result = project.run("--compile-timing-baseline=main", EXPLAIN, ANY_SIZE, *args)
    assert result.ret == 1
    return result, next(each for each in result.report["findings"] if each["scope"] == "kernel")


def test_a_numba_failure_and_explain_name_the_line_and_the_construct(project):
    project.git("init", "-q")
    project.write(lib=NUMBA.format(extra="pass"), test_lib=CALL_OUTER.format(check=""))
    project.git("add", ".")
    project.git("commit", "-qm", "first")
    result, finding = gate_edit(project, {}, {"lib": NUMBA.format(extra="s += np.argmin(a)")})
    line = finding["lines"][0]
    assert (line["file"], line["line"], line["source"]) == ("lib.py", 9, "s += np.argmin(a)")
    assert line["construct"] == "np.argmin"
    assert "lib.py:9 | s += np.argmin(a)" in result.text
    assert "numba.np" not in result.text.partition("FAILED compile time")[2]
    assert "lib.py:9" in project.compiletime("show").text
    assert project.sql("SELECT count(*) FROM runs") == [(2,)]
    assert project.sql("SELECT count(*) FROM pass_times WHERE pass LIKE 'note %'") == [(0,)]

    project.write(test_lib=CALL_OUTER.format(check="== 0"))
    done = project.compiletime("explain", "outer", "--base", "HEAD", "--speedscope", "outer.json")
    assert done.ret == 0
    assert "WARNING test_lib.py::test_it failed in the working tree" in done.text
    assert "lib.py:14 return inner(a) + 1" in done.text.partition("largest change")[2].partition("time change")[0]
    assert "+ lib.py:9 s += np.argmin(a) np.argmin:" in done.text
    assert "boxing the arguments and the result" in done.text
    assert done.text.index("lib.py:9") < done.text.index("under the profiler")
    frames = json.loads((project.path / "outer.json").read_text())["shared"]["frames"]
    assert {"name": "np.argmin"} in frames


def test_a_passing_run_runs_no_test_again_and_a_slow_profile_leaves_the_verdict_alone(project):
    test = "import lib, numpy\ndef test_it():\n    open('calls', 'a').write('x')\n    lib.outer(numpy.ones(4))"
    project.write(lib=NUMBA.format(extra="pass"), test_lib=test)
    project.run("--compile-timing-save=main")
    assert project.run("--compile-timing-baseline=main", EXPLAIN).ret == 0
    assert (project.path / "calls").read_text() == "xx"
    project.write(lib=NUMBA.format(extra="s += a.sum()"))
    result = project.run("--compile-timing-baseline=main", "--compile-timing-explain=1ms", ANY_SIZE)
    assert result.ret == 1
    assert "the 1.0 ms of --compile-timing-explain ran out" in result.text
    assert result.report["findings"][0]["lines"] == []


def test_a_culprit_whose_test_needs_another_says_why_it_has_no_lines(project):
    tests = "import lib, numpy\nA = []\ndef test_a():\n    A.append(numpy.ones(4))\ndef test_b():\n    lib.inner(A[0])"
    before = {"lib": NUMBA.format(extra="pass"), "test_lib": tests}
    result, finding = gate_edit(project, before, {"lib": NUMBA.format(extra="s += a.sum()")})
    assert finding["lines"] == []
    assert "lib.inner was not compiled when its test ran without the others" in result.text


def test_explain_warns_of_a_compile_that_failed_and_names_a_ufuncs_loop(project):
    project.write(
        test_it="""
        import numba, numpy as np, pytest

        @numba.vectorize(["f8(f8)"])
        def double(x):
            return 2 * x

        @numba.njit
        def broken(x):
            return x.nothing

        def test_it():
            with pytest.raises(numba.TypingError):
                broken(1)
        """
    )
    project.run()
    assert "WARNING test_it.broken failed to compile" in project.compiletime("explain", "broken").text
    assert "the ufunc's loop" in project.compiletime("explain", "double").text


@pytest.mark.parametrize(
    "compile_it",
    ["cuda.compile_ptx(lib.shift, (float32[::1],), cc=(9, 0))", "kernel_compiler.compile(lib.shift, 'void(f4[::1])')"],
    ids=["numba-cuda", "bundled"],
)
def test_a_cuda_failure_names_the_line_in_a_device_function(project, compile_it):
    pytest.importorskip("numba_cuda")
    lib = """\
        from numba import cuda

        @cuda.jit(device=True)
        def edge(i, mode):
            if mode == {mode}:
                return 0
            return i

        def shift(a):
            a[0] = a[edge(1, {mode})]
    """
    test = f"from numba import cuda, float32\nimport lib\ndef test_it(kernel_compiler):\n    {compile_it}"
    before = {"lib": lib.format(mode=1), "test_lib": test}
    _, finding = gate_edit(project, before, {"lib": lib.format(mode="'wrap'")}, ARCH)
    assert (finding["lines"][0]["line"], finding["lines"][0]["construct"]) == (5, "comparing strings")


def test_jax_failures_name_the_leaf_the_fresh_function_and_the_changed_global(project):
    pytest.importorskip("jax")
    lib = """\
        import functools, jax, jax.numpy as jnp, numpy as np

        DEPTH = {depth}

        @jax.jit
        def tick(s):
            return s | dict(clock=s["clock"] + np.float32(1))

        @functools.partial(jax.jit, static_argnames="act")
        def layer(x, act):
            return act(x)

        @jax.jit
        def deep(x):
            for _ in range(DEPTH):
                x = jnp.cumsum(jnp.tanh(x))
            return x

        def test_it():
            s = dict(clock={clock}, **{{name: np.ones(8, "f4") for name in "abcdefg"}})
            tick(tick(s))
            for _ in range(3):
                layer(s["a"], act={act})
            deep(s["a"])
    """
    before = {"test_lib": lib.format(depth=1, clock="np.float32(0)", act="abs")}
    result, _ = gate_edit(project, before, {"test_lib": lib.format(depth=30, clock="0.0", act="lambda v: abs(v)")})
    lines = {each["name"]: each["lines"][0]["line"] for each in result.report["findings"] if each["lines"]}
    assert lines == {"test_lib.tick": 21, "test_lib.layer": 23, "test_lib.deep": 16}
    assert "s['clock'] is " in result.text
    assert "weak float32[]" in result.text
    assert "act is a new <lambda> each time" in result.text
    assert "DEPTH, which it reads, changed from 1 to 30" in result.text
    assert "source unchanged" not in result.text


def test_explain_puts_what_triton_expands_on_the_line_that_called_it(project):
    pytest.importorskip("triton")
    project.write(
        test_it="""\
        import triton, triton.language as tl
        from triton.backends.compiler import GPUTarget

        @triton.jit
        def ordered(p, N: tl.constexpr):
            x = tl.load(p + tl.arange(0, N))
            x = tl.sort(x)
            tl.store(p + tl.arange(0, N), x)

        def test_it():
            source = triton.compiler.ASTSource(ordered, {"p": "*fp32", "N": "constexpr"}, {"N": 64})
            triton.compile(source, GPUTarget("cuda", 90, 32))
        """
    )
    project.run()
    text = project.compiletime("explain", "ordered").text
    assert "test_it.py:7 x = tl.sort(x)" in text.partition("costliest")[2].partition("time share")[0]


def test_cpp_is_explained_by_header_and_template_and_a_changed_header_is_named(project):
    nvrtc = pytest.importorskip("cupy.cuda").nvrtc
    header = project.path / "deep.h"
    template = """
        template <int N> __device__ float f(float x) {{ return sinf(f<N - 1>(x)); }}
        template <> __device__ float f<0>(float x) {{ return x; }}
        #define DEPTH {depth}
    """
    test = '''\
        import cupy, os
        SOURCE = """
        #include <cuda_fp16.h>
        #include "deep.h"
        extern "C" __global__ void wave(float* a) {
            a[0] = f<DEPTH>(a[1]);
        }
        """
        def test_it():
            cupy.RawKernel(SOURCE, "wave", options=(f"-I{os.getcwd()}",)).compile()
    '''
    header.write_text(template.format(depth=1))
    project.write(test_it=test)
    project.run("--compile-timing-save=main", ARCH)
    header.write_text(template.format(depth=12))
    result = project.run("--compile-timing-baseline=main", ARCH, ANY_SIZE)
    assert "the header deep.h changed" in result.text
    assert "source unchanged" not in result.text
    if nvrtc.getVersion() < (12, 8):
        pytest.skip("this NVRTC has no time trace")
    text = project.compiletime("explain", "wave").text
    assert "test_it.py:3 #include <cuda_fp16.h>" in text
    assert "the template f" in text
    assert "deep.h:2" in text


def test_a_function_that_a_factory_builds_as_often_as_before_answers_with_its_own_new_lines(project):
    def lib(signature, arguments, lines):
        body = "".join(f"    s += x[{number}] * {number}\n" for number in range(lines))
        return (
            f"import numba\ndef build(): numba.njit('{signature}')(body)\ndef body({arguments}):\n    s = 0.0\n{body}"
        )

    tests = "import lib, pytest\n@pytest.mark.parametrize('p', range(4))\ndef test_it(p): lib.build()"
    before, after = lib("(f8[::1],)", "x", 3), lib("(f8[::1], i8)", "x, n", 12)
    _, finding = gate_edit(project, {"lib": before, "test_lib": tests}, {"lib": after})
    assert finding["lines"]
    assert [line for line in finding["lines"] if line["line"] == 2] == []
