"""A function that was not compiled is a gain only if an edit explains that."""

import os

import pytest
from programs import cli
from sized import FILE, GATED, SAVE, commit, findings, saved_functions, set_up, write_lib, write_tests

A = "def test_a(): call(lib.a)\n"
B = "def test_b(): call(lib.b)\n"
PICKING = """
import os
def pytest_collection_modifyitems(config, items):
    if os.environ.get("HAVE") == "a":
        removed = items.pop()
        {}
"""
# Each has a test of lib.b that does not reach it where HAVE is "a", and perhaps a conftest.
WAYS = {
    "xfail": ("def test_b():\n    if 'b' not in HAVE: pytest.xfail()\n    call(lib.b)", ""),
    "marked xfail": ("@pytest.mark.xfail\ndef test_b():\n    assert 'b' in HAVE\n    call(lib.b)", ""),
    "subtest": (
        "class T(unittest.TestCase):\n    def test_b(self):\n        with self.subTest():\n"
        "            if 'b' not in HAVE: self.skipTest('')\n            call(lib.b)",
        "",
    ),
    "early return": ("def test_b():\n    if 'b' in HAVE: call(lib.b)", ""),
    "no parameters": ("@pytest.mark.parametrize('name', HAVE[1:])\ndef test_b(name): call(lib.b)", ""),
    "fewer parameters": ("@pytest.mark.parametrize('name', HAVE)\ndef test_b(name): call(getattr(lib, name))", ""),
    "not defined": ("if 'b' in HAVE:\n    " + B, ""),
    "made under a condition": ("if 'b' in HAVE:\n    test_b = lambda: call(lib.b)", ""),
    "removed by a conftest": (B, PICKING.format("")),
    "deselected by a conftest": (B, PICKING.format("config.hook.pytest_deselected(items=[removed])")),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_function_that_is_not_reached_takes_the_verdict_away_and_survives_a_save(project, monkeypatch, way):
    test, conftest = WAYS[way]
    set_up(project, A + test, a=1000, b=1000)
    project.write(conftest=conftest)
    assert project.pytest(SAVE).ret == 0

    write_lib(project, a=1000, b=5000)
    monkeypatch.setenv("HAVE", "a")
    result = project.run(GATED)
    assert (result.ret, result.report["verdict"], findings(result)) == (1, "inconclusive", [])
    assert cli("compare", FILE, "2", "--min-delta=0").ret == 1
    assert cli("accept", "--reason", "refresh").ret == 2
    assert "Kept the figures of" in project.pytest(SAVE).text
    assert saved_functions(project) == ["lib.a", "lib.b"]

    monkeypatch.delenv("HAVE")
    assert findings(project.run(GATED)) == [("lib.b", "regressed")]


@pytest.mark.parametrize("way", ["xfail", "early return", "no parameters", "removed by a conftest"])
def test_the_message_has_an_option_that_ends_it(project, monkeypatch, way):
    test, conftest = WAYS[way]
    set_up(project, A + test, a=1000, b=1000)
    project.write(conftest=conftest)
    project.pytest(SAVE)
    monkeypatch.setenv("HAVE", "a")
    words = project.pytest(GATED).text.replace("'", "").split()
    [option] = [word for word in words if word.startswith(("--deselect=", "--compile-timing-ignore="))]
    assert project.pytest(GATED, option).ret == 0


def test_accept_drops_a_function_that_is_not_reached_only_by_name(project):
    set_up(project, A + B, a=1000, b=(1000, "callee"), callee=1000)
    project.pytest(SAVE)
    write_tests(project, test_lib=A + "def test_b(): pass")
    assert project.pytest(GATED, "--compile-timing-ignore=lib.b").ret == 0
    assert 'drop: compiletime accept lib.b --reason "..."' in project.pytest(GATED).text
    assert "which is dropped only if you name it" in cli("accept", "--reason", "unused").text
    assert "no longer gated: lib.b, lib.callee" in cli("accept", "b", "--reason", "unused").text
    assert saved_functions(project) == ["lib.a"]
    assert "unused" in (project.path / FILE).read_text()
    assert project.pytest(GATED).ret == 0


@pytest.mark.parametrize(
    ("lib", "test", "improved", "saved"),
    [
        ({"a": 1000}, "def test_b(): pass", ["lib.b"], ["lib.a"]),
        ({"a": 1000, "b": 1000, "callee": 3000}, B, ["lib.b"], ["lib.a", "lib.b"]),
        ({"a": 1000, "b": 1000, "c": 300}, "def test_b(): call(lib.c)", ["lib.c"], ["lib.a", "lib.c"]),
        ({"a": 1000, "b": (1000, "callee"), "callee": 3000}, "", [], ["lib.a"]),
    ],
    ids=["its code is gone", "its caller was edited", "another took its place", "its test was deleted"],
)
def test_an_edit_explains_an_absence(project, lib, test, improved, saved):
    set_up(project, A + B, a=1000, b=(1000, "callee"), callee=3000)
    project.pytest(SAVE)
    write_lib(project, **lib)
    write_tests(project, test_lib=A + test)
    result = project.run(GATED)
    assert (result.ret, result.report["compared_share"]) == (0, 1)
    assert findings(result) == [(name, "improved") for name in improved]
    assert cli("compare", FILE, "2", "--min-delta=0", "--threshold=50%").ret == 0
    project.pytest(SAVE)
    assert saved_functions(project) == saved


def test_a_function_that_has_moved_to_another_file_is_not_gone(project):
    set_up(project, A + B, a=1000, b=1000)
    project.pytest(SAVE)
    commit(project)
    write_lib(project, a=1000)
    project.write(other="def b():\n    '5000'")
    write_tests(project, test_lib=A + "def test_b(): pass")
    assert project.run(GATED).report["verdict"] == "inconclusive"


def test_a_name_that_no_file_ever_had_is_not_taken_for_gone(project):
    suite = (
        A + "def test_b(compile_timer):\n    for name in {}:\n        with compile_timer.build(name): sum(range(10**7))"
    )
    for names, verdict in (("['scene']", "pass"), ("['sce' + 'ne']", "inconclusive")):
        (project.path / FILE).unlink(missing_ok=True)
        set_up(project, suite.format(names), a=1000)
        project.pytest(SAVE)
        write_tests(project, test_lib=suite.format("[]"))
        assert project.run(GATED).report["verdict"] == verdict


def test_a_signature_is_not_reached_if_its_case_has_gone_from_an_unedited_file(project, monkeypatch):
    suite = "import sized\n@pytest.mark.parametrize('kind', {})\ndef test_it(kind): sized.compile(lib.a, kind)"
    set_up(project, suite.format("HAVE"), a=1000)
    project.pytest(SAVE)
    monkeypatch.setenv("HAVE", "a")
    assert project.run(GATED).report["compared_share"] < 0.9
    assert "Kept the figures of lib.a" in project.pytest(SAVE).text
    assert project.pytest(GATED).ret == 1
    write_tests(project, test_lib=suite.format("['a']"))
    assert project.pytest(GATED).ret == 0
    write_tests(project, test_lib=suite.format("HAVE"))
    assert 'drop: compiletime accept lib.a --reason "..."' in project.pytest(GATED).text
    assert cli("accept", "lib.a", "--reason", "unused").ret == 0
    assert project.pytest(GATED).ret == 0


def test_a_deleted_test_is_no_excuse_while_another_that_may_need_its_kernel_skips(project):
    set_up(project, A + B + "def test_again(): call(lib.b)", a=1000, b=1000)
    project.pytest(SAVE)
    write_tests(project, test_lib=A + "def test_again(): pytest.skip()")
    assert project.run(GATED).report["verdict"] == "inconclusive"


def test_what_is_deleted_is_told_from_its_namesake(project):
    test = "class Test{0}:\n    def test_other(self): pass\n    def test_it(self):\n{1}"
    local = "        def f(): '{}'\n        call(f)\n"
    kept = test.format("A", local.format(1000))
    set_up(project, kept + test.format("B", local.format(3000)))
    project.pytest(SAVE)
    for rest in (test.format("B", "        pass"), "class TestB:\n    def test_other(self): pass"):
        write_tests(project, test_lib=kept + rest)
        assert project.pytest(GATED).ret == 0


def test_a_plugin_that_picks_a_part_of_the_suite_is_a_selection_unless_it_is_the_suites(project, monkeypatch, tmp_path):
    set_up(project, A + B, a=1000, b=1000)
    project.pytest(SAVE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    for folder, code in ((tmp_path, 0), (project.path, 1)):
        (folder / f"picker{code}.py").write_text("def pytest_collection_modifyitems(items): items.pop()")
        assert project.pytest(GATED, "-p", f"picker{code}").ret == code


@pytest.mark.parametrize("baseline", [FILE, "main"])
def test_saves_of_the_parts_of_a_suite_add_up(project, baseline):
    set_up(project, A, a=(1000, "shared"), b=(1000, "shared"), shared=1000)
    write_tests(project, test_other=B.replace("test_b", "test_a"))  # nor is a namesake taken for the same test
    for _ in range(2):
        for file in ("test_lib.py", "test_other.py"):
            assert project.pytest(f"--compile-timing-save={baseline}", file).ret == 0
    for selection, kernels in (([], 3), (["test_lib.py"], 2), (["test_other.py"], 2)):
        result = project.run(f"--compile-timing-baseline={baseline}", *selection)
        assert (result.ret, result.report["compared"], result.report["new_tests"]) == (0, kernels, [])
    write_lib(project, a=(5000, "shared"), b=(1000, "shared"), shared=1000)
    assert findings(project.run(f"--compile-timing-baseline={baseline}")) == [("lib.a", "regressed")]
