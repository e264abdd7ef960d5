"""Compilers that are older than supported, or newer than tested."""

import os

import pytest
from installed import needs, needs_counter, needs_cuda

from pytest_compiletime.api import Adapter
from pytest_compiletime.compilers import registry, versions
from pytest_compiletime.runner import self_check
from pytest_compiletime.runner.rerun import PytestCommand

SAVE = "--compile-timing-save=base.json"
GATE = "--compile-timing-baseline=base.json"
TOY = """
    def generate(size):
        return [[number] for number in range(size)]

    def compile(name, size):
        {body}
"""
SOUND = "generate(size)"
MANIFEST = """
    from pytest_compiletime.api import Adapter, Kernel

    def install(hooks):
        hooks.compilation("toy:compile", lambda name, size: Kernel(name))
        hooks.phase("toy:generate", "codegen", size=lambda size: size)
        with hooks.optional():
            hooks.phase("toy:tidy", "optimize")

    def check():
        import toy

        open("checked", "w").close()
        toy.compile("tiny", 1)
        return ["codegen"]

    adapter = Adapter(
        "toy", "toy", install, entrance="toy:compile", distributions=["toy"], oldest="1.2", tested="1.10",
        self_check=check,
    )
"""


def install_toy(project, monkeypatch, version, body=SOUND):
    project.write(toy=TOY.format(body=body), toy_timing=MANIFEST)
    metadata = project.path / "toy.dist-info"
    metadata.mkdir(exist_ok=True)
    (metadata / "METADATA").write_text(f"Name: toy\nVersion: {version}\n")
    (metadata / "entry_points.txt").write_text("[pytest_compiletime.adapters]\ntoy = toy_timing:adapter\n")
    monkeypatch.setenv("PYTHONPATH", str(project.path), prepend=os.pathsep)


def write_test(project, size):
    project.write(test_it=f"import toy\ndef test_it(): toy.compile('kernel', {size})")


def words(result):
    return " ".join(result.text.split())


@pytest.mark.parametrize(
    ("version", "too_old", "untested"),
    [
        ("1", True, False),
        ("1.1.9", True, False),
        ("1.2.0rc1", False, False),
        ("1.10.7+cpu", False, False),
        ("1.11.0.dev3", False, True),
    ],
)
def test_only_as_many_numbers_count_as_a_limit_has(version, too_old, untested):
    adapter = Adapter("toy", "toy", print, distributions=["toy"], oldest="1.2", tested="1.10")
    assert (versions.is_too_old(adapter, version), versions.is_untested(adapter, version)) == (too_old, untested)


@pytest.mark.parametrize("arguments", [{"oldest": "1.2"}, {"tested": ">=1", "distributions": ["toy"]}])
def test_a_limit_that_could_not_work_is_refused(arguments):
    with pytest.raises(TypeError, match=r"an Adapter's (oldest|tested)"):
        Adapter("toy", "toy", print, **arguments)


def test_an_add_on_is_not_taken_for_its_compiler():
    [triton] = [adapter for adapter in registry.BUNDLED if adapter.compiler == "triton"]
    assert versions.version_of(triton, {"triton-kernels": "1.0.0", "pytorch-triton": "3.5.0"}) == "3.5.0"


def test_an_old_compiler_is_refused_by_name_once_it_is_used(project, monkeypatch):
    install_toy(project, monkeypatch, "1.2")
    write_test(project, 10)
    assert project.run(SAVE).ret == 0

    install_toy(project, monkeypatch, "1.1")
    refusal = "toy 1.1 is not supported: what it compiles is not recorded; install toy 1.2 or later"
    gated = project.run(GATE)
    assert (gated.ret, gated.report["verdict"]) == (1, "inconclusive")
    assert refusal in gated.sentences
    saved = project.run(SAVE)
    assert saved.ret == 1
    assert f"REFUSED to save the baseline base.json: {refusal}" in words(saved)

    project.write(test_it="import toy\ndef test_it(): pass")
    assert "not supported" not in words(project.run())


def test_an_old_compiler_that_lacks_the_entrance_is_refused_at_once(project, monkeypatch):
    install_toy(project, monkeypatch, "1.1")
    project.write(toy="", test_it="import toy\ndef test_it(): pass")
    assert "toy 1.1 is not supported" in words(project.run())


@needs_cuda
def test_the_cuda_target_inside_numba_is_refused_once_it_is_used(project):
    # numba-cuda plays the built-in target, which it hides.
    project.write(
        conftest="""
            import sys
            from pytest_compiletime.record.patching import imports

            def disguise():
                sys.modules["numba.cuda"].implementation = "Built-in"

            imports._waiting["numba.cuda"].insert(0, disguise)
        """,
        test_it="""
            from numba import cuda

            def test_import(): pass
            def test_compile(): cuda.compile_ptx(lambda: None, (), cc=(9, 0))
        """,
    )
    assert project.run(SAVE, "-k", "import").ret == 0
    result = project.run(GATE)
    assert (result.ret, result.report["verdict"]) == (1, "inconclusive")
    assert "numba's built-in numba.cuda is not supported" in words(result)


@pytest.mark.parametrize(
    ("version", "body", "size", "verdict", "checked"),
    [
        ("1.10.3", SOUND, 5000, "regressed", False),
        ("1.11", SOUND, 1000, "pass", False),
        ("1.11", SOUND, 5000, "regressed", True),
        ("1.11", "generate(size if name == 'kernel' else 0)", 5000, "inconclusive", True),
    ],
)
def test_an_untested_compiler_is_checked_before_a_regression(
    project, monkeypatch, version, body, size, verdict, checked
):
    install_toy(project, monkeypatch, version, body)
    write_test(project, 1000)
    assert project.run(SAVE).ret == 0
    write_test(project, size)
    result = project.run(GATE, "--compile-timing-min-delta=0ms")
    assert result.report["verdict"] == verdict
    assert (project.path / "checked").exists() == checked
    if verdict == "inconclusive":
        assert (result.ret, result.report["findings"]) == (1, [])
        assert "toy 1.11 is not supported: it fails the self-check" in words(result)
        assert "pin toy to 1.10, or upgrade pytest-compiletime" in words(result)
        assert "fails the self-check" in words(project.compiletime("compare", "base.json", "2"))


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("generate(size); size and compile('other', 0)", "one kernel was recorded as 2 compilations"),
        ("pass", "a kernel was recorded without the phase codegen"),
        ("generate(0)", "a kernel was recorded with no work in the phase codegen"),
        ("generate('many')", "a tiny kernel did not compile: TypeError"),
        ("pass\n    del generate", "this version of toy has no toy:generate"),
        ("import os; os._exit(1)", "a tiny kernel did not compile"),
    ],
)
def test_the_self_check_says_what_is_wrong(project, monkeypatch, body, fault):
    install_toy(project, monkeypatch, "1.11", body)
    found = self_check.find_fault(Adapter("toy", "toy", print), PytestCommand([], project.path, os.environ))
    assert found.startswith(fault)


def test_doctor_checks_an_untested_compiler_and_mentions_missing_details(project, monkeypatch):
    install_toy(project, monkeypatch, "1.11")
    done = project.compiletime("doctor", "--rounds", "3")
    remarks = "absent, which costs only detail: toy:tidy newer than the tested 1.10, and passes the self-check"
    assert f"toy 1.11: 2 of 2 hooks {remarks}" in words(done)
    assert done.ret == 0


@needs_counter
@pytest.mark.parametrize(
    "compiler",
    [
        "numba",
        pytest.param("numba-cuda", marks=needs_cuda),
        pytest.param("cuda-core", marks=needs_cuda),
        *(pytest.param(name, marks=needs(name)) for name in ("cupy", "triton", "jax")),
    ],
)
def test_each_bundled_adapter_passes_its_self_check(project, compiler):
    [adapter] = [each for each in registry.BUNDLED if each.compiler == compiler]
    switched_off = {adapter.jit_switch: "1"} if adapter.jit_switch else {}
    assert self_check.find_fault(adapter, PytestCommand([], project.path, os.environ | switched_off)) == ""
