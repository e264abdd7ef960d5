"""Helion in a precompiled run: its autotuner's candidates use Triton's cache in the folder, and no temporary one."""

from pytest_compiletime.api import PrecompileHooks


def install(hooks: PrecompileHooks) -> None:
    """Hook the choice of the autotuner's cache."""
    if hooks.loading:
        with hooks.optional():
            target = "helion._compiler.triton.backend:TritonBackend.make_ephemeral_cache"
            hooks.replace(target, lambda original: lambda backend: None)
