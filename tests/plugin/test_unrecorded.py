"""We say when we are blind."""

import pytest

TEST = "import {module}\ndef test_it():\n    {module}.build('k')"


def install(project, module):
    """Write a package that has the name of a compiler with no adapter."""
    folder = project.path.joinpath(*module.split("."))
    folder.mkdir(parents=True)
    (folder / "__init__.py").write_text("def build(name):\n    return name")
    project.write(test_it=TEST.format(module=module))


@pytest.mark.parametrize(("module", "name"), [("taichi", "Taichi"), ("pyopencl", "PyOpenCL")])
def test_a_compiler_with_no_adapter_is_named_and_an_empty_baseline_is_warned_of(project, module, name):
    install(project, module)
    result = project.run("--compile-timing-save=main", "-q")
    assert result.ret == 0
    assert f"WARNING The tests import {name}, whose compile time is not recorded" in result.text
    assert "--compile-timing-wrap=compile=" in result.text
    assert "WARNING the baseline is empty" in result.text
    assert f"The tests import {name}" in project.compiletime("show").text

    wrapped = project.run("--compile-timing-save=main", f"--compile-timing-wrap=compile={module}:build")
    assert "WARNING" not in wrapped.text


def test_doctor_names_it_without_importing_it(project):
    install(project, "taichi")
    (project.path / "taichi" / "__init__.py").write_text("raise SystemExit(7)")
    done = project.compiletime("doctor", "--rounds", "3")
    assert done.ret == 0
    assert "not hooked: Taichi, whose compile time is not recorded" in done.text
