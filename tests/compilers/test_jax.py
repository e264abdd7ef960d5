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
    result = project.run("--compile-timing-baseline=main")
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
    assert "source unchanged" in result.text
