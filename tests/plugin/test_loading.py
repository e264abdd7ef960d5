"""What a recorded run imports, which is most of its fixed cost."""

import pytest

REWRITE_OURS = """
    import pytest
    pytest.register_assert_rewrite("pytest_compiletime.plugin.controller", "pytest_compiletime.report.markdown")
"""
BUILD = """
    def test_it(compile_timer):
        with compile_timer.build("model"):
            pass
"""


def test_our_modules_are_not_rewritten_and_the_suite_is_as_usual(project):
    suite = """
        import gc, sys

        def test_it():
            from pytest_compiletime.report import markdown

            assert "@pytest_ar" not in vars(markdown)
            assert "@pytest_ar" not in vars(sys.modules["pytest_compiletime.plugin.controller"])
            assert "@pytest_ar" in globals()
            assert gc.isenabled()
    """
    project.write(conftest=REWRITE_OURS, test_it=suite)
    assert project.pytest("--compile-timing").ret == 0


@pytest.mark.new_interpreter
def test_a_run_with_no_baseline_imports_neither_the_stages_of_the_gate_nor_unused_options(project):
    conftest = """
        import sys

        def pytest_unconfigure():
            needless = ("gate.match", "gate.attribute", "compilers.wrapped", "model.arch")
            print("imported:", [name for name in needless if f"pytest_compiletime.{name}" in sys.modules])
    """
    project.write(conftest=conftest, test_it=BUILD)
    result = project.pytest("--compile-timing")
    assert result.ret == 0
    assert "imported: []" in result.outlines


@pytest.mark.new_interpreter
def test_a_gated_run_imports_the_gate_before_a_test_can_hide_what_it_needs(project):
    hide = """
    def test_hide():
        import sys
        sys.modules["statistics"] = None
    """
    project.write(test_it=BUILD + hide)
    assert project.pytest("--compile-timing-save=main").ret == 0
    gated = project.pytest("--compile-timing-baseline=main")
    assert gated.ret == 0
    assert "PASSED compile time" in gated.stdout
