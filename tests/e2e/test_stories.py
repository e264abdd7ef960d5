"""Five regressions that happened to compiler teams, each rebuilt small on a real compiler."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from installed import needs
from programs import cli

SUITES = Path(__file__).parents[2] / "benchmarks" / "suites"
# A team's own compiler: numba's pipeline, with room for a pass of theirs after each step.
PIPELINE = """
    from numba.core.compiler import CompilerBase, DefaultPassBuilder
    from numba.core.compiler_machinery import FunctionPass, register_pass

    import habits

    def ours(name, visit):
        @register_pass(mutates_CFG=False, analysis_only=True)
        class Pass(FunctionPass):
            _name = name

            def __init__(self):
                FunctionPass.__init__(self)

            def run_pass(self, state):
                visit(state)
                return False

        return Pass

    def annotate(state):
        for block in state.func_ir.blocks.values():
            for node in block.body:
                habits.on_node(state.func_id.func, node)

    Annotate, AfterStep = ours("annotate", annotate), ours("after_step", habits.after_step)

    class Pipeline(CompilerBase):
        def define_pipelines(self):
            manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
            steps = manager.passes
            end = [step.name() for step, _ in steps].index("ir_legalization")
            after = [each for step in steps[3:end] for each in (step, (AfterStep, ""))]
            manager.passes = [*steps[:3], (Annotate, ""), *after, *steps[end:]]
            manager.finalize()
            return [manager]
"""
SCENE = """
    import sys, types

    import numba, numpy as np, pytest

    import habits
    from pipeline import Pipeline

    for number in range(4000):  # as in a large application
        sys.modules[f"filler{number}"] = filler = types.ModuleType("filler")
        filler.__file__ = f"filler{number}.py"

    def kernel(fn):
        habits.on_definition(fn)
        return numba.njit(fn, pipeline_class=Pipeline)

    def make_scene(bodies):
        kernels = []
        for _ in range(bodies):
            @kernel
            def advance(x, v, dt):
                for i in range(1, len(x) - 1):
                    force = x[i - 1] - 2 * x[i] + x[i + 1]
                    drag = 0.1 * v[i] * abs(v[i]) if v[i] > 0 else 0.2 * v[i]
                    v[i] += dt * (force - drag)
                    x[i] += dt * v[i]
            kernels.append(advance)
        return kernels

    @pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
    def test_scene(compile_timer, dtype):
        with compile_timer.build("scene"):
            make_scene(40)[0](np.ones(4, dtype), np.ones(4, dtype), 0.5)
"""
GOOD_HABITS = """
    import inspect, sys, textwrap

    def on_definition(fn): pass
    def on_node(fn, node): pass
    def after_step(state): pass
"""


def commit(project):
    project.git("init", "-q")
    project.git("add", "*.py", "tox.ini")
    project.git("commit", "-qm", "first")


def blamed(result):
    return [each for each in result.report["findings"] if each["status"] == "regressed"]


def explain_as_told(project, result, *args):
    [name] = re.findall(r"explain: compiletime explain (\S+)", result.text)
    done = project.compiletime("explain", name.strip("'"), *args)
    assert done.ret == 0, done.text
    return done.text


@pytest.fixture
def scene(project):
    project.write(pipeline=PIPELINE, test_scene=SCENE, habits=GOOD_HABITS)
    commit(project)
    assert project.run("--compile-timing-save=main").ret == 0
    return project


def test_a_scan_of_modules_for_each_definition_and_source_formatting_for_each_node(scene):
    scene.write(
        habits=GOOD_HABITS
        + """
    def on_definition(fn):
        file = fn.__code__.co_filename
        fn.home = [name for name, module in list(sys.modules.items()) if getattr(module, "__file__", "") == file]

    def on_node(fn, node):
        lines, first = inspect.findsource(fn)
        node.where = textwrap.fill(lines[node.loc.line - 1], 40) + "\\n" + " " * (node.loc.col or 0) + "^"
        node.context = textwrap.indent("".join(inspect.getblock(lines[first:])), "> ")
    """
    )
    result = scene.run("--compile-timing-baseline=main")
    result.assert_outcomes(passed=3)
    assert result.ret == 1
    # On a fast machine each is below the minimum, and their total is the finding.
    in_builds = [each["name"] in ("scene", "all builds") for each in blamed(result)]
    assert set(in_builds) == {True, False}
    assert result.text.count("build scene") <= 1
    assert "source formatting for each node" in scene.compiletime("explain", "advance").text
    text = scene.compiletime("explain", "scene").text
    assert re.search(r"a scan of sys.modules: \d+% in 40 calls of habits", text)
    assert "source formatting" not in text  # that is the kernel's, and no part of the build's self cost


def test_stack_inspection_for_each_node_and_validation_after_each_step(scene):
    scene.write(
        habits=GOOD_HABITS
        + """
    from numba.core import analysis

    def on_node(fn, node):
        node.made_by = inspect.stack(0)[1].function

    def validate(func_ir):
        graph = analysis.compute_cfg_from_blocks(func_ir.blocks)
        uses = analysis.compute_use_defs(func_ir.blocks)
        live = analysis.compute_live_map(graph, func_ir.blocks, uses.usemap, uses.defmap)
        assert not live[graph.entry_point()]
        assert all(repr(node) for block in func_ir.blocks.values() for node in block.body)

    def after_step(state):
        for _ in range(4):
            validate(state.func_ir)
    """
    )
    result = scene.run("--compile-timing-baseline=main")
    assert result.ret == 1
    assert {(each["name"].rpartition(".")[2], each["cause"]) for each in blamed(result)} == {("advance", "more-work")}
    assert result.text.count("its own code is the same") == 1  # for all of its signatures
    text = explain_as_told(scene, result, "--base", "HEAD")
    assert re.search(r"stack inspection: \d+% in \d+ calls of inspect.stack, for habits.on_node", text)
    assert re.search(r"repeated validation: \d+% in \d+ calls of habits.validate", text)


# Stands for a build of isl without optimisation: the same calls, each slower. benchmarks/isl_build.py uses a real one.
SLOW_ISL = r"""
#define _GNU_SOURCE
#include <link.h>
#include <stddef.h>
#include <string.h>
extern void *__libc_malloc(size_t);
static char *low, *high;
static unsigned calls;

static int find(struct dl_phdr_info *info, size_t size, void *data) {
    for (int i = 0; strstr(info->dlpi_name, "/_isl.") && i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_flags & PF_X) {
            low = (char *)info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
            high = low + info->dlpi_phdr[i].p_memsz;
        }
    return 0;
}

void *malloc(size_t size) {
    char *caller = __builtin_return_address(0);
    if (!low && ++calls % 1024 == 0) dl_iterate_phdr(find, 0);
    if (low <= caller && caller < high)
        for (unsigned long i = 0, x = 3; i < 1200; i++) {
            __asm__ volatile("" : "+r"(x));
            x = x * x + 1;
        }
    return __libc_malloc(size);
}
"""


@needs("loopy")
@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs LD_PRELOAD and a C compiler")
@pytest.mark.timed
@pytest.mark.new_interpreter
def test_a_slower_build_of_the_native_library_under_loopy(project, monkeypatch):
    shutil.copy(SUITES / "test_on_isl.py", project.path)
    (project.path / "slow.c").write_text(SLOW_ISL)
    subprocess.run(["cc", "-O1", "-shared", "-fPIC", "slow.c", "-o", "slow.so"], cwd=project.path, check=True)
    [before] = project.run("--compile-timing-save=main").report["compilations"]

    monkeypatch.setenv("LD_PRELOAD", str(project.path / "slow.so"))
    result = project.run("--compile-timing-baseline=main", "--compile-timing-confirm=240s")
    [after], [finding] = result.report["compilations"], blamed(result)
    assert after["allocations"] == pytest.approx(before["allocations"], rel=0.02)
    assert result.ret == 1
    assert finding["name"] == "wedge"
    assert finding["cause"] == "slower"
    assert finding["basis"] == "time"
    assert re.search(r"one library takes most of the time: \d+% in islpy", explain_as_told(project, result))


HELPERS = """
    import itertools

    import numba, numpy as np, pytest

    FLAGS = map(set, itertools.combinations(["nsz", "arcp", "contract", "afn", "reassoc"], 2))

    def kernel(fn):
        return numba.njit(fn, fastmath={flags})

    @kernel
    def low(x):
        return np.sort(x)[0]

    @kernel
    def high(x):
        return np.sort(x)[-1]

    @kernel
    def middle(x):
        return np.sort(x)[1]

    @pytest.mark.parametrize("fn", [low, high, middle], ids=lambda fn: fn.__name__)
    def test_it(fn):
        assert fn(np.ones(3)) == 1
"""


def test_the_compilers_own_helpers_specialised_again_for_every_kernel(project):
    project.write(test_helpers=HELPERS.format(flags="{'nsz'}"))
    before = project.run("--compile-timing-save=main").report["compilations"]
    project.write(test_helpers=HELPERS.format(flags="next(FLAGS)"))
    result = project.run("--compile-timing-baseline=main", "--compile-timing-explain=5min")
    after = result.report["compilations"]
    assert sum(each["internal"] for each in after) >= 2 + sum(each["internal"] for each in before)
    assert result.ret == 1
    assert {each["name"] for each in blamed(result)} == {"test_helpers.high", "test_helpers.middle"}
    assert {each["basis"] for each in blamed(result)} == {"count"}
    assert "compiles again 1 of the compiler's own helpers" in result.text
    assert "np.sort" in {line["construct"] for each in blamed(result) for line in each["lines"]}
    # No helper's time falls between the phases.
    assert all(sum(each["phases"].values()) == pytest.approx(each["self_seconds"]) for each in after)


NESTED = """
    import numba, numpy as np
    from numba import cuda
    from numba.cuda.extending import overload

    # Spelt out, or it would inherit the GPU compile's options, which numba cannot read.
    @numba.njit(fastmath=False)
    def fit(n):
        return {body}

    def scale(x): ...

    @overload(scale, target="cuda")
    def _scale(x):
        factor = fit(4)
        return lambda x: factor * x

    def weigh(out):
        out[0] = scale(out[0])

    def test_it():
        assert "mul" in cuda.compile_ptx(weigh, "void(float64[::1])", cc=(9, 0))[0]
"""


def test_host_compiles_in_the_middle_of_a_gpu_compile(project):
    project.write(test_nested=NESTED.format(body="n / 3"))
    assert project.run("--compile-timing-save=main", "--compile-timing-arch=sm_90").ret == 0
    project.write(test_nested=NESTED.format(body=" + ".join(f"np.sin(n / {term})" for term in range(1, 60))))
    reports = "--compile-timing-report=r.md", "--compile-timing-report=r.html"
    result = project.run("--compile-timing-baseline=main", "--compile-timing-arch=sm_90", *reports)
    result.assert_outcomes(passed=1)
    assert result.ret == 1
    assert [each["name"] for each in blamed(result)] == ["test_nested.fit"]

    named = {each["kernel"]: each for each in result.report["compilations"]}
    gpu, host = named["test_nested.weigh"], named["test_nested.fit"]
    assert gpu["compiler"] == "numba-cuda"
    assert host["compiler"] == "numba"
    assert host["parent_id"] == gpu["id"]
    assert gpu["self_seconds"] <= gpu["seconds"] - host["seconds"] + 1e-6
    on_host = sum(each["compiler"] == "numba" for each in result.report["compilations"])
    assert re.search(rf"([\d.]+ m?s) {on_host} numba \1 {on_host} of which inside numba-cuda", cli("show").text)
    for name in ("r.md", "r.html"):
        assert "of which inside numba-cuda" in (project.path / name).read_text(encoding="utf-8")
