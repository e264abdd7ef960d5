"""The adapter of JAX."""

import importlib.metadata
import re

import pytest
from installed import needs
from reading import by_name, regressions

PHASES = {
    "triton": {"frontend", "optimize", "lowering", "codegen", "link", "cache"},
    "jax": {"frontend", "lowering", "codegen"},
    "loopy": {"frontend", "optimize", "codegen", "validate", "link", "cache"},
}


@pytest.fixture(autouse=True)
def own_caches(project, monkeypatch):
    """Where each compiler would keep the user's cache."""
    for name in ("TRITON_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(project.path / "own-cache"))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    return project.path / "own-cache"


def version_of_jax():
    return tuple(map(int, importlib.metadata.version("jax").split(".")[:2]))


JAX = """
    import dataclasses, functools

    import jax, jax.numpy as jnp, numpy as np, pytest

    X = np.ones((4, 4), np.float32)

    @jax.jit
    def inner(x):
        for step in range({steps}):
            x = x / (1 + x.sum(step % 2, keepdims=True))
        return x

    @jax.jit
    def outer(x):
        return jnp.tanh(inner(x))

    @dataclasses.dataclass(frozen=True)
    class Config:
        power: int

    def raised(x, config):
        return x**config.power

    @pytest.mark.compile_timing(max_compilations=2)
    def test_nested(compile_timer):
        outer(X)
        assert [each.kernel for each in compile_timer.compilations] == ["test_it.inner", "test_it.outer"]
        with compile_timer.no_compiles():
            outer(X)
            jax.jit(outer.__wrapped__).trace(X)

    def test_ahead_of_time():
        lowered = jax.jit(raised, static_argnums=-1).lower(X, Config(3))
        lowered.compile()
        with open("out.mlir", "w") as file:
            file.write(lowered.as_text(debug_info=True) + outer.lower(X).as_text(debug_info=True))

    def test_in_a_loop():
        for _ in range({loops}):
            jax.jit(lambda x: jnp.cumsum(x) + 1)(X)

    def test_failure():
        with pytest.raises(TypeError):
            jax.jit(lambda x: x @ x[:3])(X)
"""


@needs("jax")
def test_jax_makes_one_compilation_of_its_steps(project):
    project.write(test_it=JAX.format(steps=1, loops=1))
    project.pytest().assert_outcomes(passed=4)
    unobserved = (project.path / "out.mlir").read_text()
    result = project.run("--compile-timing-save=main")
    result.assert_outcomes(passed=4)
    assert result.ret == 0
    assert (project.path / "out.mlir").read_text() == unobserved
    [inner], [outer], [raised] = (by_name(result.report, name) for name in ("inner", "outer", "raised"))
    assert inner["parent_id"] == outer["id"]
    assert outer["signature"] == "(float32[4,4])"
    assert outer["cache"] == "off"
    assert raised["signature"] == "(float32[4,4], Config[3])"
    for each in (outer, raised):
        assert set(each["phases"]) >= PHASES["jax"]
        assert each["self_seconds"] <= each["seconds"] + 1e-6
    assert [each["failed"] for each in by_name(result.report, "<lambda>")] == [False, True]

    project.write(test_it=JAX.format(steps=16, loops=4))
    result = project.run("--compile-timing-baseline=main", "-v")
    assert regressions(result) == {("inner", "more-work"), ("<lambda>", "recompiled")}
    assert "includes what it adds to its callers: test_it.outer" in result.text


JAX_CACHE = """
    import os

    import jax, numpy as np
    from jax.experimental.compilation_cache import compilation_cache

    jax.config.update("jax_compilation_cache_dir", os.path.abspath("own-cache"))

    def double(x):
        return 2 * x

    def noisy(x):
        return x * np.random.default_rng().random()

    def test_both():
        jax.jit(double)(np.ones(3))
        jax.jit(noisy)(np.ones(3))

    def test_a_folder_of_its_own(tmp_path):
        compilation_cache.reset_cache()
        jax.config.update("jax_compilation_cache_dir", str(tmp_path / "cache"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        for _ in range(2):
            jax.clear_caches()
            jax.jit(double)(np.ones(5))
        assert list((tmp_path / "cache").iterdir())
"""


@needs("jax")
def test_jax_cache(project, own_caches):
    project.write(test_it=JAX_CACHE)
    result = project.run()
    result.assert_outcomes(passed=2)
    assert [each["cache"] for each in by_name(result.report, "double")] == ["miss", "miss", "disk"]
    done = project.compiletime("audit-cache", "--", "-k", "both")
    assert done.ret == 1
    assert "1 of 2 kernels that asked to be cached compiled again" in done.text
    assert "as with a random constant" in done.text
    assert not own_caches.exists()
    project.run("--compile-timing-cache=keep")
    assert own_caches.exists()


JAX_NAMES = """
    import dataclasses

    import jax, jax.numpy as jnp, numpy as np, pytest

    X = np.ones((1, 4), np.float32)

    def make(config):
        @jax.jit
        def step(x):
            for layer in range(config["depth"]):
                x = jnp.tanh(x + layer) / x.sum()
            return x
        return step

    @pytest.mark.parametrize("size", {sizes})
    def test_variant(size):
        make(dict(depth={depths}[size]))(X)

    def spread(x):
        return 2 * x

    def filtered(fn):
        def wrapper(x, held):
            return held[0](x)
        wrapper.__name__ = wrapper.__qualname__ = fn.__name__
        return lambda x: jax.jit(wrapper, static_argnums=1)(x, (fn,))

    def behind(x):
        return 3 * x

    @dataclasses.dataclass(eq=False, slots=True)
    class Node:
        size: int
        parent: object = None

    @jax.tree_util.register_pytree_node_class
    class Counted:
        flattened = 0
        def __init__(self, x): self.x = x
        def tree_flatten(self):
            Counted.flattened += 1
            return (self.x, self.x), None
        tree_unflatten = classmethod(lambda cls, _, leaves: cls(leaves[0]))

    def odd(tree, node):
        return tree.x

    def test_names():
        jax.pmap(spread)(X)
        filtered(behind)(X)
        node = Node(7)
        node.parent = node
        jax.jit(odd, static_argnums=1)(Counted(X), node)
        print("flattened", Counted.flattened, "times")
"""


@needs("jax")
def test_jax_names_and_variants(project):
    def write(**depths):
        project.write(test_it=JAX_NAMES.format(sizes=list(depths), depths=depths))

    write(small=1, medium=2, large=12)
    [unobserved] = re.findall(r"flattened \d+ times", project.pytest("-s", "-k", "names").text)
    result = project.run("-s", "--compile-timing-save=main")
    assert result.ret == 0
    assert unobserved in result.text
    assert " WARNING " not in result.text
    own = {each["kernel"]: each for each in result.report["compilations"] if not each["internal"]}
    assert [name for name in own if "spread" not in name] == [
        "test_it.make.<locals>.step",
        "test_it.behind",
        "test_it.odd",
    ]
    assert "test_it.spread" in own or version_of_jax() < (0, 9)  # before that, pmap is no jit of the function
    assert own["test_it.odd"]["signature"].startswith("([float32[1,4], float32[1,4]], Node[7, Node[7, ")

    gate = "--compile-timing-baseline=main"
    assert project.run(gate, "-k", "large").report["findings"] == []
    write(small=1, medium=2, large=12, huge=40)
    assert project.run(gate).report["findings"] == []
    write(small=1, medium=2, large=40)
    result = project.run(gate)
    assert regressions(result) == {("step", "more-work")}
    assert "the number of operations that it traces changed" in result.text


CAUSES = """
    import functools

    import jax, jax.numpy as jnp, numpy as np
    from jax.extend.core import Primitive
    from jax.interpreters import mlir

    X = np.ones(16, "f4")

    def smooth(x):
        for step in range(6):
            x = jnp.sort(jnp.cos(x) + step)
        return x

    def behind(x):
        x = smooth(x)
        {more}
        return x

    custom = Primitive("custom")
    custom.def_abstract_eval(lambda x: x)
    mlir.register_lowering(custom, mlir.lower_fun(behind, multiple_results=False))

    @jax.jit
    def uses_it(x):
        return custom.bind(x + 1)

    @jax.jit
    def placed(weights):
        return smooth(weights)

    @jax.jit
    def precise(x):
        return smooth(x) @ x

    def wrapped(x, by):
        return smooth(x) * by

    KEPT = jax.jit(functools.partial(wrapped, by=2))

    def test_it():
        uses_it(X)
        placed(X)
        placed(jax.device_put(X, {device}))
        precise(X)
        with jax.default_matmul_precision({precision}):
            precise(X)
        for _ in range(2):
            {call}(X)
"""


@needs("jax")
def test_jax_gives_the_true_cause_of_each_regression(project):
    project.write(test_it=CAUSES.format(more="", device=None, precision=None, call="KEPT"))
    assert project.run("--compile-timing-save=main").ret == 0
    edits = {"more": "x = smooth(smooth(smooth(x) * 2) * 3)", "device": "jax.devices()[0]", "precision": "'highest'"}
    project.write(test_it=CAUSES.format(**edits, call="jax.jit(functools.partial(wrapped, by=2))"))
    result = project.run(
        "--compile-timing-baseline=main", "--compile-timing-min-delta=1ms", "--compile-timing-explain=5min"
    )
    findings = {each["name"].removeprefix("test_it."): each for each in result.report["findings"]}
    causes = {name: " ".join(each["details"]) for name, each in findings.items()}
    assert "the function behind, which it calls, changed" in causes["uses_it"]
    assert findings["uses_it"]["lines"][0]["source"] == edits["more"]
    assert "because weights is now committed to a device" in causes["placed"]
    assert re.search(r"in jax's words: .*context", causes["precise"])
    assert "anew" not in causes["precise"]
    assert "jitted anew each time" in causes["wrapped"]
    assert "call jax.device_put(weights, device) before every call" in project.compiletime("advise").text


@needs("jax")
def test_what_xla_folds_away_is_no_work_and_what_it_unrolls_is(project):
    source = """
        import jax, jax.numpy as jnp, numpy as np

        def costly(x):
            for step in range({steps}):
                x = jnp.sort(jnp.sin(x) * step)
            return x

        @jax.jit
        def folded(x):
            for step in range(12):
                x = jnp.sort(jnp.cos(x) + step)
            return jax.lax.cond(jnp.array(True), lambda x: x, costly, x)

        @jax.jit
        def unrolled(xs):
            return jax.lax.scan(lambda total, x: (total ^ x,) * 2, xs[0], xs, unroll={unroll})[1]

        def test_it():
            folded(np.ones(16, "f4"))
            unrolled(np.ones((64, 8), "u4"))
    """
    project.write(test_it=source.format(steps=0, unroll=1))
    project.run("--compile-timing-save=main")
    project.write(test_it=source.format(steps=5, unroll=32))
    assert regressions(project.run("--compile-timing-baseline=main")) == {("unrolled", "more-work")}


@needs("equinox")
def test_equinox_arguments_are_spelt_as_the_caller_gave_them(project):
    project.write(
        test_it="""
        import equinox as eqx, jax, numpy as np

        class Direct(eqx.Module):
            def __call__(self, x): return x + 1

        class Iterative(eqx.Module):
            steps: int
            def __call__(self, x): return x * self.steps

        class Scaled(eqx.Module):
            weight: jax.Array

            @eqx.filter_jit
            def apply(self, x): return x * self.weight

        @eqx.filter_jit
        def solve(x, solver, *, start=None):
            return solver(x)

        @eqx.filter_jit
        def rest(x, *more, mode):
            return x

        def test_it():
            x = np.ones(4, "f4")
            solve(x, Direct())
            solve(x, solver=Iterative(3), start=x)
            Scaled(x).apply(x)
            eqx.filter_jit(Iterative(2))(x)
            rest(x, 7, "hf_a_token_that_is_not_to_be_kept", mode="fast")
        """
    )
    result = project.run()
    assert " WARNING " not in result.text
    assert [each["kernel"] + each["signature"] for each in result.report["compilations"]] == [
        "test_it.solve(float32[4], solver=Direct)",
        "test_it.solve(float32[4], solver=Iterative[3], float32[4])",
        "test_it.Scaled.apply(self=Scaled[float32[4]], float32[4])",
        "test_it.Iterative.__call__(self=Iterative[2], float32[4])",
        "test_it.rest(float32[4], args[1]=7, args[2]=str, mode='fast')",
    ]
