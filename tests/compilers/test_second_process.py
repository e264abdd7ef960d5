"""What each compiler's disk cache can hold, and Triton's autotuner. An audit shows that the one cold run is right."""

import importlib.metadata

from installed import needs, needs_cuda

GATE = "--compile-timing-baseline=b.json", "--compile-timing-net-threshold=500%"
SAVE = "--compile-timing-save=b.json"


def waits(result):
    return {each["name"]: each for each in result.report["findings"] if each["cause"] in ("cache-lost", "autotune")}


def refusals(result):
    events = [(each["kernel"], event) for each in result.report["compilations"] for event in each["events"]]
    return {name: event for name, event in events if event["kind"] == "not-cached"}


NUMBA = """
    import numba, numpy as np

    TABLE = np.ones({size})

    @numba.njit({options})
    def dropped(x):
        return np.sort(x)[0]

    @numba.njit(cache=True)
    def grown(x):
        middle = np.median(x)
        return middle + TABLE[0]

    def test_it():
        assert dropped(np.ones(3)) + grown(np.ones(3)) == 3
"""


def test_numba_loses_a_cache_to_a_dropped_option_and_to_a_large_global(project):
    project.write(test_it=NUMBA.format(size=125_000, options="cache=True"))
    assert project.run(SAVE).ret == 0
    project.write(test_it=NUMBA.format(size=125_001, options=""))
    result = project.run(*GATE, "--compile-timing-report=r.md", "--compile-timing-report=r.html", "-v")
    found = waits(result)
    assert (result.ret, found["test_it.dropped"]["line"]) == (1, 6)
    assert found["test_it.grown"]["lines"][0]["source"] == "return middle + TABLE[0]"
    for text in (result.text, *((project.path / name).read_text(encoding="utf-8") for name in ("r.md", "r.html"))):
        assert "it reads TABLE, which is an array of more than 1 MB" in text
        assert "give its decorator cache=True again" in text
    assert project.compiletime("accept", "--reason", "wanted").ret == 0
    assert project.run(*GATE).report["findings"] == []


def test_numba_refuses_in_one_run_just_what_a_second_process_compiles_again(project):
    project.write(
        test_it="""
        import ctypes, numba, numpy as np

        cached = numba.njit(cache=True)
        c_abs = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_long)(abs)
        STRIDED = np.ones(8)[::2]

        @numba.experimental.jitclass([])
        class Box:
            def __init__(self):
                pass

        @cached
        def fine(x):
            return x

        @numba.guvectorize(["(f8, f8[:])"], "()->()", cache=True)
        def fine_loop(x, out):
            out[0] = x

        def make(inner, number):
            @cached
            def closure(x):
                return inner(x)

            @cached
            def fine_closure(x):
                return x + number

            return closure, fine_closure

        @cached
        def takes_function(function):
            return function(1)

        @cached
        def takes_box(box):
            return 1

        @cached
        def foreign(x):
            return c_abs(x)

        @cached
        def strided():
            return STRIDED[0]

        @cached
        def caller():
            return strided()

        @numba.jit(forceobj=True, cache=True)
        def lifted(x):
            object()
            for _ in range(3):
                x += 1
            return x

        def test_it():
            for function in (fine, *make(fine, 2), foreign, lifted):
                function(1)
            takes_function(fine), takes_box(Box()), caller()
        """
    )
    expected = {
        "make.<locals>.closure": "it closes over the jitted function inner",
        "takes_function": "it takes a jitted function as an argument",
        "takes_box": "it takes an instance of a jitclass",
        "foreign": "it reads c_abs, which is a ctypes function",
        "strided": "it reads STRIDED, which is an array that is not contiguous",
        "caller": "it or a callee reads an address",
        "lifted": "part of it runs in object mode",
    }
    found = refusals(project.run())
    assert set(found) == {f"test_it.{name}" for name in expected}
    audit = project.compiletime("audit-cache").text
    assert f"{len(expected)} of 12 kernels" in audit
    for name, reason in expected.items():
        assert reason in found[f"test_it.{name}"]["reason"] and reason in audit


CUDA = """
    import math
    from numba import cuda

    def test_it():
        @cuda.jit("void(float64[::1])", cache={cache})
        def kernel(x):
            {body}
"""


@needs_cuda
def test_numba_cuda_loses_a_cache_to_a_dropped_option(project):
    body = "; ".join(f"x[{n}] = math.sin(x[{n + 1}]) ** x[0]" for n in range(60))
    project.write(test_it=CUDA.format(cache=True, body=body))
    assert project.run(SAVE, "--compile-timing-dry-run").ret == 0
    project.write(test_it=CUDA.format(cache=False, body=body))
    assert list(waits(project.run(*GATE, "--compile-timing-dry-run"))) == ["test_it.test_it.<locals>.kernel"]


JAX = """
    import jax, jax.numpy as jnp, numpy as np

    jax.config.update("jax_compilation_cache_dir", "cache")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", {least})

    def advance(u, _):
        for k in range(1, 25):
            u = u + jnp.sin(jnp.roll(u, k)) / (1 + jnp.abs(u).mean())
        {line}
        return u, None

    @jax.jit
    def integrate(u):
        return jax.lax.scan(advance, u, length=3)[0]

    def test_it():
        integrate(np.ones(64, "f4"))
"""


@needs("jax")
def test_jax_loses_a_cache_to_a_callback_and_never_to_its_minimum_time(project, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    project.write(test_it=JAX.format(least=0, line="pass"))
    assert project.run(SAVE).ret == 0
    assert '"cached":["codegen"]' in (project.path / "b.json").read_text(encoding="utf-8")
    project.write(test_it=JAX.format(least=1000, line="pass"))
    assert waits(project.run(*GATE)) == {}

    project.write(test_it=JAX.format(least=0, line='jax.debug.print("step")'))
    result, audit = project.run(*GATE), project.compiletime("audit-cache")
    if tuple(map(int, importlib.metadata.version("jax").split(".")[:2])) >= (0, 11):  # these can save it
        assert (waits(result), audit.ret) == ({}, 0)
        return
    [line] = waits(result)["test_it.integrate"]["lines"]
    assert (result.ret, line["line"], line["source"]) == (1, 10, 'jax.debug.print("step")')
    assert "it has a host callback" in audit.text and 'test_it.py:10 | jax.debug.print("step")' in audit.text


TRITON = """
    import pytest, triton, triton.language as tl
    from triton.runtime.jit import MockTensor

    @triton.autotune(
        [triton.Config({{}}, num_warps=warps) for warps in (1, 2)],
        key=["{key}"],
    )
    @triton.jit(do_not_specialize=["n"])
    def fill(out, n, D: tl.constexpr):
        tl.store(out + tl.arange(0, D), 1, tl.arange(0, D) < n)

    @pytest.mark.parametrize("last", [31, 51])
    def test_lengths(last):
        fill.warmup(MockTensor(tl.float32), 99, 64, grid=(1,))
        for n in range(1, last):
            fill[(1,)](MockTensor(tl.float32), n, 64)
"""


@needs("triton")
def test_tritons_sessions_are_counted_in_any_process_and_are_no_builds(project):
    dry_run = "--compile-timing-dry-run"
    project.write(test_it=TRITON.format(key="D"))
    assert project.run(SAVE, dry_run).ret == 0
    project.write(test_it=TRITON.format(key="n"))
    result = project.run(*GATE, dry_run, "-p", "xdist", "-n", "2")
    finding = waits(result)["test_it.fill"]
    assert finding["details"] == ["from 1 autotuning session to 50: its key changed from [D] to [n]"]
    assert (result.ret, finding["lines"][0]["source"], result.report["builds"]) == (1, 'key=["n"],', [])
    assert project.compiletime("accept", "fill", "--reason", "wanted").ret == 0
    assert project.run(*GATE, dry_run).report["findings"] == []
