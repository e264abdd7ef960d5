"""The adapter of loopy."""

import shutil
from pathlib import Path

import pytest
from installed import needs

SUITES = Path(__file__).parents[2] / "benchmarks" / "suites"


@pytest.fixture(autouse=True)
def own_caches(project, monkeypatch):
    """Where each compiler would keep the user's cache."""
    for name in ("TRITON_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(project.path / "own-cache"))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    return project.path / "own-cache"


@needs("loopy")
def test_loopy_cache(project, own_caches, monkeypatch):
    shutil.copy(SUITES / "test_on_loopy.py", project.path)
    only = "-k", "matmul and not 64"
    assert [each["cache"] for each in project.run(*only).report["compilations"]] == ["miss", "disk"]
    # Not the softmax, whose key in loopy's cache really does follow the hash seed.
    assert project.compiletime("audit-cache", "--", "-k", "not softmax").text.startswith(
        "PASSED cache audit: 0 of 3 kernels"
    )
    assert not own_caches.exists()
    project.run(*only, "--compile-timing-cache=keep")
    kept = project.run(*only, "--compile-timing-cache=keep").report
    assert [each["cache"] for each in kept["compilations"]] == ["disk", "memory"]

    # A plugin that is loaded before ours has opened the user's cache already.
    monkeypatch.setenv("PYTEST_PLUGINS", "loopy,pytest_compiletime.plugin,untimed")
    assert [each["cache"] for each in project.run(*only).report["compilations"]] == ["miss", "disk"]
    monkeypatch.setenv("LOOPY_NO_CACHE", "1")
    uncached = project.run(*only).report["compilations"]
    assert [(each["cache"], "codegen" in each["phases"]) for each in uncached] == [("off", True)] * 2


@needs("loopy")
def test_a_hooked_function_is_one_object_under_all_its_names(project):
    project.write(
        test_it="""
        import pickle, loopy

        def test_it():
            assert pickle.loads(pickle.dumps(loopy.preprocess_kernel)) is loopy.preprocess.preprocess_program
        """
    )
    project.run().assert_outcomes(passed=1)
