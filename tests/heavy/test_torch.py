"""The adapter for torch.compile."""

import importlib.metadata
import os
from pathlib import Path

import pytest
from checks import every_hook_is_there, files, findings, passed

from pytest_compiletime.compilers.torch import ADAPTER, guards
from pytest_compiletime.runner import self_check
from pytest_compiletime.runner.rerun import PytestCommand

SUITE = (Path(__file__).parents[2] / "benchmarks" / "suites" / "test_on_torch.py").read_text()
REVERSE = "def pytest_collection_modifyitems(items):\n    items.reverse()"
EXPLAIN = "--compile-timing-explain=5min"
# Whatever the load, these edits must be large enough to fail.
GATE = "--compile-timing-baseline=main", "--compile-timing-min-delta=1ms"


def torch_version():
    return tuple(map(int, importlib.metadata.version("torch").split(".")[:2]))


def first_line(result, name):
    finding = next(each for each in result.report["findings"] if each["name"] == name)
    return finding["lines"][0]["source"]


def test_no_hook_is_missing(project):
    every_hook_is_there(project, "torch")


@pytest.mark.parametrize("variables", [{}, {"CXX": "no-such-compiler"}], ids=["inductor", "no C++ compiler"])
def test_the_adapter_passes_its_self_check(project, variables):
    assert self_check.find_fault(ADAPTER, PytestCommand([], project.path, os.environ | variables)) == ""


def test_a_missing_hook_marks_only_a_run_that_uses_torch_compile(project):
    project.write(
        conftest="""
        import torch._dynamo
        from pytest_compiletime.compilers import registry

        registry.hooked["torch"].phase("torch._dynamo:moved", "frontend")
        """,
        test_it="""
        import torch

        def test_eager():
            torch.ones(1).sin()

        def test_compiled():
            torch.compile(lambda x: x.sin(), backend="eager")(torch.ones(1))
        """,
    )
    assert "torch._dynamo:moved" not in project.run("-k", "eager").text
    assert "torch._dynamo:moved" in project.run().text


def test_a_suite_passes_in_any_order_and_each_edit_names_its_line(project):
    project.write(test_it=SUITE)
    result = project.run("--compile-timing-save=main")
    compilations = passed(result)
    kernels = {(each["kernel"], each["signature"]) for each in compilations}
    assert kernels == {
        ("test_it.Net.forward", "(Net, float32[2d])"),
        ("test_it.Net.forward", "(Net, float32[2d]) backward"),
        ("test_it.scale", "(float32[1d])"),
        ("test_it.decay", "(float32[1d], float)"),
        ("test_it.clip", "(float32[1d])"),
        ("test_it.clip", "(after a graph break)"),
    }
    reasons = [event["reason"] for each in compilations for event in each["events"] if event["kind"] == "recompile"]
    assert reasons == ["x has size 8 in dimension 0, was 4", "rate is no longer 0.1"]
    assert "1 graph break: test_it.py:43: Data-dependent branching" in project.compiletime("show").text

    project.write(conftest=REVERSE)
    reordered = project.run(*GATE, "-pxdist", "-n2").report
    assert (reordered["verdict"], reordered["findings"]) == ("pass", [])

    edited = SUITE.replace("(0.1, 0.2)", "(0.1, 0.2, 0.3)").replace(
        "    return (x - x.mean())", "    print(x)\n    return (x - x.mean())"
    )
    edited = edited.replace("        return x / ", "        x = x.exp().sqrt()\n        return x / ")
    project.write(conftest="", test_it=edited)
    result = project.run(*GATE, EXPLAIN)
    assert findings(result) == {
        ("test_it.scale", "graph-break"),
        ("test_it.decay", "recompiled"),
        ("test_it.Net.forward", "more-work"),
    }
    assert first_line(result, "test_it.scale") == "print(x)"
    assert first_line(result, "test_it.decay") == "decay(torch.ones(8), rate)"
    assert first_line(result, "test_it.Net.forward") == "x = x.exp().sqrt()"
    assert "compiled again because rate is no longer 0.2" in result.text
    assert "the function Layer.forward, which it calls, changed" in result.text

    assert project.compiletime("accept", "--reason", "wanted").ret == 0
    assert project.run(*GATE).report["findings"] == []


def test_the_recompile_limit_is_a_finding_and_advice_that_is_followed_saves_work(project):
    source = """
        import torch
        torch._dynamo.config.recompile_limit = {limit}

        @torch.compile(backend="aot_eager")
        def decay(w, rate):
            return {body}

        @torch.compile(backend="aot_eager", dynamic={dynamic})
        def double(x):
            return (x * 2).sin().sum()

        def test_it():
            for step in range(1, 5):
                decay(torch.ones(8), {rate})
                double(torch.ones(step + 2))
    """
    settings = {"limit": 8, "body": "torch.sub(w, w, alpha=rate)", "rate": "1 / step", "dynamic": None}
    project.write(test_it=source.format(**settings))
    assert len(passed(project.run("--compile-timing-save=main"))) == 6
    advice = project.compiletime("advise").text
    assert "rate is no longer 1.0: pass rate as a tensor" in advice
    assert "x has size 4 in dimension 0, was 3: call torch._dynamo.mark_dynamic(x, 0)" in advice
    assert "test_it.py:7 return torch.sub(w, w, alpha=rate)" in project.compiletime("explain", "decay").text

    project.write(test_it=source.format(**settings | {"limit": 2}))
    result = project.run(*GATE, "--compile-timing-net-threshold=3%")
    assert findings(result) == {("test_it.decay", "fallback")}
    assert "it reached the recompile_limit of 2, and now runs uncompiled" in result.text

    project.write(test_it=source.format(limit=8, body="w - w * rate", rate="torch.tensor(1 / step)", dynamic=True))
    assert len(passed(project.run())) == 2


def test_recording_does_not_change_what_dynamo_captures(project):
    source = """
        import torch._inductor.compile_fx  # which imports Dynamo before it has defined what we hook
        import json, torch

        @torch.compile(backend="aot_eager")
        def step(layer, x):
            layer(x).sum().backward()
            return x + 1

        def test_it():
            step(torch.nn.Linear(4, 4), torch.ones(4))
            torch.compile(torch.nn.Linear(4, 4), backend="eager")(torch.ones(4))
            counters = torch._dynamo.utils.counters
            frames = torch._dynamo.convert_frame.FRAME_COUNTER
            print("counters:", json.dumps([sum(counters["graph_break"].values()), counters["stats"], frames]))
            traced = [code() for code in torch._dynamo.convert_frame.input_codes.seen]
            assert not [code for code in traced if code and "compilers/torch" in code.co_filename]
    """
    project.write(test_it=source)
    off, on = project.pytest("-s"), project.run("-s")
    [before], [after] = ([line for line in each.outlines if "counters:" in line] for each in (off, on))
    assert before == after
    assert {each["kernel"] for each in passed(on)} >= {"test_it.step", "torch.nn.modules.linear.Linear"}


def test_a_reset_frees_all_and_a_limit_that_raises_is_no_fallback(project):
    project.write(
        test_it="""
        import gc, weakref, pytest, torch

        def test_freed():
            names = {"weights": torch.ones(4)}
            exec("def f(x):\\n    return x + weights", names)
            torch.compile(names["f"], backend="eager")(torch.ones(4))
            weights = weakref.ref(names["weights"])
            del names
            torch._dynamo.reset()
            gc.collect()
            assert weights() is None

        def test_limit(monkeypatch):
            monkeypatch.setattr(torch._dynamo.config, "recompile_limit", 1)
            f = torch.compile(lambda x, mode: x + len(mode), backend="eager", fullgraph=True)
            f(torch.ones(4), "a")
            with pytest.raises(torch._dynamo.exc.FailOnRecompileLimitHit):
                f(torch.ones(4), "b")
        """
    )
    *_, last = passed(project.run())
    assert last["failed"]
    assert [event["kind"] for event in last["events"]] == ["recompile"]


def test_inductor_has_a_cold_cache_and_the_cpp_compiler_is_charged_to_its_kernel(project, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TORCHINDUCTOR_VEC_ISA_OK", "1")  # the probes take longer than all the rest
    project.write(
        test_it="""
        import pytest, torch

        def wave(x):
            return x.sin() * 2

        @pytest.mark.parametrize("again", range(2))
        def test_it(again):
            torch._dynamo.reset()
            torch.compile(wave)(torch.ones(8, requires_grad=True)).sum().backward()
        """
    )
    forward, backward, loaded = passed(project.run("-Wignore"))
    assert [each["cache"] for each in (forward, backward, loaded)] == ["miss", "miss", "disk"]
    assert backward["signature"] == "(float32[1d] with grad) backward"
    assert {"frontend", "lowering", "optimize", "codegen", "startup"} <= set(forward["phases"])
    query = "SELECT cpu_seconds, allocations FROM phase_times WHERE phase = 'codegen' AND cache = 'miss'"
    # Python makes an allocation every microsecond or so. All other time is that of the C++ compiler.
    assert [seconds > 2e-5 * allocations for seconds, allocations in project.sql(query)] == [True, True]
    assert files(tmp_path) == {}


def test_a_triton_kernel_of_inductors_is_nested_under_the_function(project):
    generated = """
        import triton, triton.language as tl

        @triton.jit
        def triton_poi_fused_add_7(p):
            tl.store(p, tl.load(p) + 1)
    """
    project.write(
        test_it=f"""
        import textwrap, torch, triton
        from torch._inductor.codecache import PyCodeCache
        from triton.backends.compiler import GPUTarget

        def backend(graph, inputs):
            kernel = PyCodeCache.load(textwrap.dedent({generated!r})).triton_poi_fused_add_7
            triton.compile(triton.compiler.ASTSource(kernel, dict(p="*fp32")), GPUTarget("cuda", 90, 32))
            return graph

        def add(x):
            return x + 1

        def test_it():
            torch.compile(add, backend=backend)(torch.ones(4))
        """
    )
    outer, inner = passed(project.run())
    assert (inner["kernel"], inner["internal"]) == ("inductor.triton_poi_fused_add", True)
    assert inner["parent_id"] == outer["id"]


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("0/0: self._modules['norm'].eps == 1e-05  # model.py:3 in forward", "self.norm.eps is no longer 1e-05"),
        ("0/1: ___check_obj_id(G['act'], 140234234234), type=<class 'function'>", "act is another object"),
        ("1/0: len(xs) == 3\nUser stack trace:\n  File", "the length of xs is no longer 3"),
        ("0/0: GLOBAL_STATE changed: grad_mode ", "PyTorch's global state has changed: grad_mode"),
        ("0/0: not ___dict_contains('n', self.__dict__)", "self.n has been set"),
        ("0/0: self.n == 0  (HINT: torch.compile considers integer attributes static", "self.n is no longer 0"),
        ("0/0: something_new(x, 140234234234)", "something_new(x, ...)"),
    ],
)
def test_a_guard_is_put_into_the_users_terms(reason, words):
    assert guards.explain(reason, hide_private=str)[0] == words


DECORATED = """
    import functools, torch

    def checked(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs)
        return wrapper

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.steps = 0

        @checked
        def forward(self, x):
            {count}
            for _ in range(6):
                x = x.view(x.shape[0] // 2, -1).sin().view(x.shape)
            return x

    @torch.compile(backend="aot_eager"{options})
    def fold(x):
        for _ in range(6):
            x = x.view(x.shape[0] // 2, -1).cos().view(x.shape) @ x.T @ x
        return x

    def test_net():
        net = torch.compile(Net())
        for _ in range(3):
            net(torch.ones(4, 6))

    def test_fold():
        fold(torch.ones(4, 6))
"""


def test_dynamic_shapes_are_more_work_and_the_option_is_named(project):
    project.write(test_it=DECORATED.format(count="", options=""))
    project.run("--compile-timing-save=main", "-k", "fold")
    project.write(test_it=DECORATED.format(count="", options=", dynamic=True"))
    result = project.run(*GATE, EXPLAIN, "-k", "fold")
    assert findings(result) == {("test_it.fold", "more-work")}
    assert first_line(result, "test_it.fold") == '@torch.compile(backend="aot_eager", dynamic=True)'
    assert "dynamic=True is new" in result.text


def test_a_recompilation_counts_although_inductor_has_its_graph(project, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_VEC_ISA_OK", "1")
    project.write(test_it=DECORATED.format(count="", options=""))
    [first] = passed(project.run("--compile-timing-save=main", "-k", "net", "-Wignore"))
    assert first["kernel"] + first["signature"] == "test_it.Net.forward(Net, float32[2d])"

    project.write(test_it=DECORATED.format(count="self.steps += 1", options=""))
    result = project.run(*GATE, EXPLAIN, "-k", "net", "-Wignore")
    assert [each["cache"] for each in result.report["compilations"]] == ["miss", "off", "off"]
    [finding] = [each for each in result.report["findings"] if each["cause"] == "recompiled"]
    assert finding["status"] == "regressed"
    if torch_version() >= (2, 9):  # before that, a guard does not say where it is from
        assert finding["lines"][0]["source"] == "self.steps += 1"
    assert "because self.steps is no longer 0" in result.text


def test_the_first_frame_with_an_operation_does_little_more_work_than_the_second(project):
    project.write(
        test_it="""
        import torch, torch.nn.functional as F

        def body(x):
            return F.layer_norm(F.gelu(x), (4,)).softmax(0).cumsum(0).var() + F.mse_loss(x, x * 2)

        def test_it():
            for f in (lambda x: x + 1, lambda x: body(x) + 1, lambda x: body(x) + 2):
                torch.compile(f, backend="aot_eager")(torch.ones(4, requires_grad=True))
        """
    )
    _, first, second = (each["allocations"] for each in passed(project.run()))
    assert second < first < 1.3 * second


def test_a_guard_names_no_parameter_behind_a_wrapper_that_adds_an_argument(project):
    project.write(
        test_it="""
        import functools, torch

        def doubling(function):
            return functools.wraps(function)(lambda *args: function(2.0, *args))

        @torch.compile(backend="eager")
        @doubling
        def scaled(scale, x):
            return scale * x

        def test_it():
            scaled(torch.ones(4))
            scaled(torch.ones(5))
        """
    )
    _, again = passed(project.run())
    assert again["kernel"] == "test_it.scaled"
    assert again["events"][0]["reason"] == "args[0] has size 5 in dimension 0, was 4"


def test_inductors_cache_is_loaded_from_a_precompiled_folder_that_has_moved(project):
    project.write(
        test_it="""
        import torch

        @torch.compile
        def double(x):
            return x * 2

        def test_it():
            assert double(torch.ones(8)).sum() == 16
        """
    )
    assert len(project.run("--compile-timing-precompiled=kept").report["precompiled"]["misses"]) == 1
    (project.path / "kept").rename(project.path / "moved")
    result = project.run("--compile-timing-precompiled=moved")
    assert result.ret == 0
    assert (result.report["precompiled"]["hits"], result.report["precompiled"]["misses"]) == (1, [])


BYPASS = """
    import torch

    @torch.compiler.allow_in_graph
    def opaque(x):
        return x.t()

    @torch.compile
    def head(x, weights):
        for weight in weights:
            x = x @ weight
        return {last}

    def test_head():
        weights = [torch.randn(8, 8, requires_grad=True) for _ in range(60)]
        head(torch.randn(4, 8), weights).sum(){then}
"""


def test_a_bypass_of_aotautograds_cache_fails_the_gate_and_the_audit_with_pytorchs_reason(project):
    project.write(test_it=BYPASS.format(last="x.t()", then=".backward()"))
    passed(project.run("--compile-timing-save=main"))
    assert project.compiletime("audit-cache").ret == 0
    project.write(test_it=BYPASS.format(last="opaque(x)", then=".backward()"))
    result, audit = project.run(*GATE), project.compiletime("audit-cache")
    assert ("test_it.head", "cache-lost") in findings(result) and audit.ret == 1
    reason = "bypasses AOTAutograd's cache: Unsupported call_function target <function opaque>"
    for text in (result.text, audit.text):
        assert reason in text and "test_it.py:12 | return opaque(x)" in text


def test_the_audit_finds_a_miss_of_aotautograds_cache_behind_a_hit_of_the_fx_graph_cache(project):
    project.write(test_it=BYPASS.format(last="x.t()", then=""))
    audit = project.compiletime("audit-cache")
    assert audit.ret == 1 and "whose backward pass never runs" in audit.text


def test_a_graph_that_bypasses_both_caches_is_no_cache_hit_and_has_both_reasons(project):
    project.write(
        test_it="""
        import torch

        @torch.compile(options={"post_grad_custom_post_pass": lambda graph: None})
        def product(x):
            return x @ x

        def test_it():
            product(torch.ones(4, 4))
        """
    )
    [compilation] = passed(project.run())
    reasons = [event["reason"] for event in compilation["events"]]
    assert compilation["cache"] == "off"
    assert [reason.partition(":")[0] for reason in reasons] == [
        "PyTorch bypasses AOTAutograd's cache",
        "PyTorch bypasses the FX graph cache",
    ]
    assert "custom pass" in reasons[1]
