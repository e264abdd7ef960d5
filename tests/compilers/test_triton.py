"""The adapter of Triton."""

import pytest
from installed import needs
from reading import by_name, regressions


@pytest.fixture(autouse=True)
def own_caches(project, monkeypatch):
    """Where each compiler would keep the user's cache."""
    for name in ("TRITON_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(project.path / "own-cache"))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    return project.path / "own-cache"


TRITON = """
    import pytest, triton, triton.language as tl
    from triton.backends.compiler import GPUTarget
    from triton.runtime.jit import MockTensor

    class Driver:
        get_current_device = lambda self: 0
        get_current_stream = lambda self, device: 0
        get_current_target = lambda self: GPUTarget("cuda", 90, 32)

    triton.runtime.driver.set_active(Driver())

    @triton.jit
    def fill(out, n, BLOCK: tl.constexpr):
        value = tl.arange(0, BLOCK).to(tl.float32)
        for step in tl.static_range({steps}):
            value = tl.sin(value) + tl.sum(value, 0)
        tl.store(out + tl.arange(0, BLOCK), value, mask=tl.arange(0, BLOCK) < n)

    @triton.jit
    def broken(out):
        tl.store(out, missing)

    def test_it(monkeypatch):
        heard = []
        monkeypatch.setattr(triton.knobs.compilation, "listener", lambda **event: heard.append(event["cache_hit"]))
        for _ in range(2):
            fill.device_caches.clear()
            kernel = fill.warmup(MockTensor(tl.float32), 32, 128, grid=(1,))
        assert heard == [False, True]
        with open("out.ptx", "w") as file:
            file.write(kernel.asm["ptx"])
        with pytest.raises(triton.CompilationError):
            broken.warmup(MockTensor(tl.float32), grid=(1,))
        triton.runtime.cache.triton_key.cache_info()
"""


@needs("triton")
def test_triton_just_in_time(project):
    project.write(test_it=TRITON.format(steps=1))
    project.pytest().assert_outcomes(passed=1)
    unobserved = (project.path / "out.ptx").read_text()
    result = project.run("--compile-timing-save=main")
    result.assert_outcomes(passed=1)
    assert (project.path / "out.ptx").read_text() == unobserved
    built, loaded = by_name(result.report, "fill")
    assert built["cache"] == "miss"
    assert loaded["cache"] == "disk"
    assert built["line"] == 13
    assert built["signature"] == "(*fp32:16, i32:16, BLOCK=128, num_warps=4, num_stages=3, num_ctas=1)"
    assert [each["failed"] for each in by_name(result.report, "broken")] == [True]
    # The calling thread only waits for ptxas.
    [(cpu, blocked)] = project.sql("SELECT cpu_seconds, blocked_seconds FROM costs WHERE phase = 'link'")
    assert cpu > 0.005
    assert blocked == 0

    project.write(test_it=TRITON.format(steps=6))
    assert regressions(project.run("--compile-timing-baseline=main")) == {("fill", "more-work")}
