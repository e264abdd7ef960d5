"""A dry run of tests that launch Triton kernels on PyTorch's GPU tensors, with any build of PyTorch."""

import os

import pytest

DRY = "--compile-timing-dry-run"
TESTS = """
    import pytest, torch, triton, triton.language as tl
    from torch.utils.checkpoint import checkpoint

    pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

    @triton.jit
    def forward(x, out, SIZE: tl.constexpr):
        tl.store(out + tl.arange(0, SIZE), tl.load(x + tl.arange(0, SIZE)) * 2)

    @triton.jit
    def backward(x, out, SIZE: tl.constexpr):
        tl.store(out + tl.arange(0, SIZE), tl.load(x + tl.arange(0, SIZE)) + 2)

    def launch(kernel, x):
        assert x.is_cuda
        out = torch.empty_like(x)
        with torch.cuda.device(x.device):
            kernel[(1,)](x.contiguous(), out, x.numel())
        return out

    class Double(torch.autograd.Function):
        forward = staticmethod(lambda context, x: launch(forward, x))
        backward = staticmethod(lambda context, gradient: launch(backward, gradient))

    def test_training():
        layer = torch.nn.Linear(16, 16).to("cuda", torch.bfloat16)
        x = torch.randn(16, device="cuda", dtype=torch.bfloat16)
        y = Double.apply(layer(x))
        torch.testing.assert_close(y, 2 * layer(x))
        y.sum().backward()
        torch.optim.Adam(layer.parameters()).step()

    def test_gradients():
        x = torch.ones(16, device="cuda", dtype=torch.bfloat16, requires_grad=True)
        [gradient] = torch.autograd.grad(Double.apply(x).sum(), x)
        launch(forward, gradient)
        checkpoint(Double.apply, x, use_reentrant=True).sum().backward()
        if torch.ones(1).is_cuda:
            raise RuntimeError("the backward pass has not ended")

    def test_benchmark():
        x = torch.ones(16).cuda()
        triton.testing.do_bench(lambda: launch(forward, x.bfloat16()))

    def test_where_tensors_are():
        host = torch.arange(4.0)
        moved = host.to("cuda:0")
        moved += 1
        assert (host.is_cuda, moved[1:].is_cuda, moved.cpu().is_cuda) == (False, True, False)
        assert (host.tolist(), moved.tolist()) == ([0, 1, 2, 3], [1, 2, 3, 4])
        assert moved.device == torch.zeros(1, device=moved.device).device == torch.device("cuda", 0)
        assert moved.to(torch.half).is_cuda and host.to(moved).is_cuda and not host.copy_(moved).is_cuda
        assert host.type_as(moved).is_cuda and not host.view_as(moved).is_cuda and not host.is_cuda
        assert not torch.empty(1000, device="cuda").any()
        assert torch.rand(1, device="cuda", generator=torch.Generator("cuda").manual_seed(1)).is_cuda
        assert isinstance(torch.default_generator, torch.Generator)
        with torch.device("cuda"):
            assert torch.ones(1).is_cuda

    def test_device(monkeypatch):
        assert torch.cuda.get_device_capability() == (9, 0)
        assert torch.cuda.get_device_properties(0).multi_processor_count > 0
        with monkeypatch.context() as patch:
            patch.setattr(torch.cuda, "is_available", lambda: False)
            assert not torch.cuda.is_available()
        assert torch.cuda.is_available()

    def test_unsupported():
        torch.cuda.current_blas_handle()

    def test_polling():
        flag = launch(forward, torch.ones(16, device="cuda", dtype=torch.bfloat16))[0]
        while not flag:
            pass
"""


def outcomes(result):
    tests = result.report["tests"]
    return {test["test"].partition("::")[2]: test["stopped_early"] or test["outcome"] for test in tests}


def run_beside_the_kernels(project, tests, *args):
    project.write(kernels=TESTS.partition("    def test_training")[0], test_it="\n    from kernels import *" + tests)
    return project.run(DRY, *args)


def test_a_suite_on_gpu_tensors(project):
    project.write(test_it=TESTS)
    result = project.run(DRY)
    found = outcomes(result)
    assert "limit of 100,000 reads" in found.pop("test_polling")
    assert found == {
        "test_training": "compiled-only",
        "test_gradients": "compiled-only",
        "test_benchmark": "compiled-only",
        "test_where_tensors_are": "passed",
        "test_device": "passed",
        "test_unsupported": "Unsupported: a dry run does not stand in for torch._C._cuda_getCurrentBlasHandle",
    }
    assert {each["kernel"] for each in result.report["compilations"]} == {"test_it.forward", "test_it.backward"}


def test_torch_compile_records_only_the_users_functions(project):
    project.write(
        test_it="""
        import torch

        @torch.compile(backend="eager")
        def clip(x):
            return x.clamp(max=1) if x.sum() > 0 else x

        def test_clip():
            assert clip(torch.full((2,), 3.0, device="cuda")).tolist() == [1, 1]
        """
    )
    result = project.run(DRY)
    assert result.ret == 0
    assert {each["kernel"] for each in result.report["compilations"]} == {"test_it.clip"}
    assert "1 graph break: test_it.py:6" in result.text


@pytest.mark.parametrize(
    "save", ["torch.save(RESULT, FILE)", "torch.jit.save(torch.jit.script(torch.nn.ReLU()), FILE)"]
)
def test_a_made_up_tensor_is_not_saved(project, save):
    saving = f"""
    def test_saving():
        x = torch.ones(16, device="cuda", dtype=torch.bfloat16)
        RESULT, FILE = launch(forward, x).cpu(), "result.pt"
        {save}
    """
    project.write(test_it=TESTS + saving)
    [test] = project.run(DRY, "-k", "test_saving").report["tests"]
    assert "a dry run keeps no result" in test["stopped_early"]
    assert not (project.path / "result.pt").exists()


def test_the_dispatcher_reaches_cuda_implementations(project):
    result = run_beside_the_kernels(
        project,
        """
    import threading

    def double(x: torch.Tensor) -> torch.Tensor:
        return launch(forward, x) if x.is_cuda else 2 * x

    library = torch.library.Library("ours", "FRAGMENT")
    library.define("double(Tensor x) -> Tensor")
    library.impl("double", double, "CUDA")
    custom = torch.library.custom_op("ours::custom", double, mutates_args=())
    ones = lambda size=16: torch.ones(size, device="cuda")

    def test_library(): torch.ops.ours.double(ones())
    def test_custom_op(): custom(ones())

    def test_thread():
        thread = threading.Thread(target=lambda: custom(ones()))
        thread.start()
        thread.join()

    @pytest.mark.filterwarnings("ignore")
    def test_override_in_a_backward_pass():
        x = ones().requires_grad_()
        with torch.library._scoped_library("aten", "IMPL") as overrides:
            overrides.impl("tanh_backward", lambda gradient, y: launch(backward, y), "CUDA")
            x.tanh().sum().backward()

    def test_the_override_is_gone():
        x = torch.zeros(1, device="cuda", requires_grad=True)
        x.tanh().sum().backward()
        assert x.grad.item() == 1

    def test_graph():
        graph, x = torch.cuda.CUDAGraph(), ones(32)
        with torch.cuda.graph(graph), torch.cuda.nvtx.range("capture"):
            if torch.cuda.is_current_stream_capturing():
                custom(x)
        graph.replay()

    class Broken(Double):
        backward = staticmethod(lambda context, gradient: launch(backward, gradient[:3]))

    def test_broken_backward():
        Broken.apply(ones().requires_grad_()).sum().backward()

    def test_expected_error():
        with pytest.raises(triton.CompilationError):
            test_broken_backward()
        assert custom(ones()).any()
    """,
    )
    launching = ("test_library", "test_custom_op", "test_thread", "test_override_in_a_backward_pass", "test_graph")
    assert outcomes(result) == {
        **dict.fromkeys(launching, "compiled-only"),
        "test_the_override_is_gone": "passed",
        "test_broken_backward": "failed",
        "test_expected_error": "compiled-only",
    }
    compiled = [(each["kernel"], each["signature"]) for each in result.report["compilations"]]
    assert any(kernel == "kernels.backward" and "SIZE=16" in signature for kernel, signature in compiled)
    assert any("SIZE=32" in signature for _, signature in compiled)


def test_everyday_calls_answer_as_on_a_gpu(project):
    project.write(
        test_it="""
        import copy, io, pytest, torch
        import torch.nn.functional as F

        ones = lambda *size: torch.ones(size, device="cuda")

        def test_accelerator():
            assert torch.accelerator.current_accelerator().type == "cuda" and torch.version.cuda
            assert torch.get_device_module() is torch.cuda and torch.cuda.get_arch_list() == ["sm_90"]
            torch.accelerator.synchronize()

        def test_autocast():
            with torch.autocast("cuda", torch.bfloat16):
                assert F.linear(ones(2, 2), ones(2, 2)).dtype == torch.bfloat16
                assert ones(2).bfloat16().softmax(0).dtype == torch.float32

        def test_random_numbers():
            torch.manual_seed(1)
            on_host, state = torch.get_rng_state(), torch.cuda.get_rng_state()
            first, second = F.dropout(ones(64)), F.dropout(ones(64))
            torch.cuda.set_rng_state(state)
            assert torch.equal(F.dropout(ones(64)), first) and not torch.equal(first, second)
            assert torch.equal(torch.get_rng_state(), on_host)
            draw = lambda: torch.randperm(9, device="cuda", generator=torch.Generator("cuda").manual_seed(2)).tolist()
            assert draw() == draw()

        def test_streams_and_events():
            side, start, end = torch.cuda.Stream(), torch.cuda.Event(True), torch.cuda.Event(True)
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                assert torch.cuda.current_stream() == side != torch.cuda.default_stream()
                start.record(); ones(1).record_stream(side); end.record()
            end.synchronize()
            assert torch.cuda.current_stream().cuda_stream == 0 and start.elapsed_time(end) > 0

        def test_memory():
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            x = torch.empty(1000, device="cuda")
            assert torch.cuda.memory_allocated() == before + 4096 and x.data_ptr() % 512 == 0
            del x
            assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (before, before + 4096)
            assert torch.cuda.mem_get_info() == (85_017_493_504 - before, 85_017_493_504)
            with pytest.raises(torch.OutOfMemoryError):
                torch.empty(2**40, device="cuda")

        def test_storages():
            x, file = torch.arange(4.0, device="cuda"), io.BytesIO()
            torch.save(x, file)
            file.seek(0)
            for other in (torch.load(file), copy.deepcopy(x), torch.cuda.FloatTensor([0, 1, 2, 3])):
                assert torch.equal(other, x) and isinstance(other, torch.cuda.FloatTensor)
            assert x.cpu().type(torch.cuda.HalfTensor).dtype == torch.half
            assert x.untyped_storage().resize_(64).nbytes() == 64 and x.resize_(2, 8)[0, 3] == 3
            assert torch.ones(1).pin_memory().is_pinned() and not torch.ones(1).is_pinned()

        def test_mistakes():
            with pytest.raises(RuntimeError, match="same device"):
                ones(2) + torch.ones(2)
            with pytest.raises(RuntimeError, match="must match the size"):
                ones(2) + ones(3)
            with pytest.raises(RuntimeError, match="invalid device ordinal"):
                torch.ones(1, device="cuda:1")
            with pytest.raises(TypeError):
                ones(1).numpy()

        def test_subclass():
            class Strict(torch.Tensor):
                @classmethod
                def __torch_function__(cls, function, types, args=(), kwargs=None):
                    assert function is torch.Tensor.add
                    return super().__torch_function__(function, types, args, kwargs)
            assert type(ones(1).as_subclass(Strict).add(1)) is Strict

        CALLS = {
            "out": lambda x: torch.add(x, 1, out=x.new_empty(0)),
            "number": lambda x: x.int().remainder(2) * 1.5,
            "mask": lambda x: x[x > 0],
            "view": lambda x: x.clone()[1:].t().mul_(2),
            "conjugate": lambda x: (x * 1j).conj() @ x.t().cfloat(),
            "list": lambda x: torch.cat(torch._foreach_add([x, x], 1)),
            "convolution": lambda x: F.conv1d(x[None], x[None]),
            "attention": lambda x: F.scaled_dot_product_attention(*[x[None, None]] * 3, is_causal=True),
            "masked attention": lambda x: F.scaled_dot_product_attention(x, x, x, x @ x.t() > 0),
            "strided attention": lambda x: F.scaled_dot_product_attention(*[x.t()[None, None]] * 3),
            "empty attention": lambda x: F.scaled_dot_product_attention(*[x[None, None, :0]] * 3),
            "out in a buffer": lambda x: (buffer := x * 0, torch.neg(x[1], out=buffer.view(-1)[:0]))[0],
            "device's size": torch.compile(
                lambda x: x + torch.cuda.get_device_properties(0).multi_processor_count, backend="eager", fullgraph=True
            ),
            "gaps in a result": lambda x: torch.linalg.lstsq(x.t(), x.t()).solution,
            "gradient": lambda x: torch.func.grad(lambda y: F.layer_norm(y, [4]).sin().sum())(x),
        }

        @pytest.mark.parametrize("name", CALLS)
        def test_values(name):
            x = torch.randn(3, 4, generator=torch.Generator().manual_seed(0))
            result = CALLS[name](x.cuda())
            assert result.is_cuda
            torch.testing.assert_close(result.cpu(), CALLS[name](x))
        """
    )
    assert set(outcomes(project.run(DRY)).values()) == {"passed"}


def test_large_tensors_have_only_shapes(project):
    result = run_beside_the_kernels(
        project,
        """
    import resource

    def test_product():
        x = torch.randn(40_000, 40_000, device="cuda", dtype=torch.half, requires_grad=True)
        (x @ x.t()).softmax(0).sum().backward()
        assert x.grad.any()
        lengths = torch.tensor([8, 32], device="cuda")
        launch(forward, x.grad[0, : lengths.max().item()])

    def test_broadcast():
        x = torch.ones(40_000, device="cuda")
        torch.outer(x, x), x[:, None] @ x[None]

    def test_no_memory_was_used():
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 3 * 2**20

    def test_a_real_length_excuses_no_kernel():
        x = torch.randn(2**20, device="cuda")
        x.cpu()
        launch(forward, x[: torch.tensor(3, device="cuda").item()])

    def test_a_made_up_length_does():
        x = torch.ones(2**20, device="cuda")
        launch(forward, x[: int(x.max() + 3)])

    def test_a_made_up_shape_does():
        x = torch.ones(2**20, device="cuda")
        launch(forward, x[: len(x[:9].nonzero()) + 3])

    def test_sparse_operation(): torch.sparse_coo_tensor([[0]], [1.0], device="cuda").sum()

    def test_sparse(): torch.ones(2, device="cuda").to_sparse()
    """,
    )
    found = outcomes(result)
    assert found.pop("test_a_made_up_length_does").startswith("CompilationError")
    assert "does not stand in for PyTorch's sparse" in found.pop("test_sparse")
    assert found.pop("test_a_made_up_shape_does").startswith("CompilationError")
    assert "Sparse" in found.pop("test_sparse_operation")
    assert found == {
        "test_product": "compiled-only",
        "test_broadcast": "compiled-only",
        "test_no_memory_was_used": "passed",
        "test_a_real_length_excuses_no_kernel": "failed",
    }
    assert "SIZE=32" in result.report["compilations"][0]["signature"]


def test_inductor_compiles_its_triton_kernels_and_the_users(project, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    result = run_beside_the_kernels(
        project,
        """
    def check(result):
        if not result.is_cuda:
            raise TypeError("the result is not on the GPU")

    def test_users_kernel():
        check(torch.compile(lambda x: launch(forward, x.sin()), fullgraph=True)(torch.ones(16, device="cuda")))

    def test_training():
        layers = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.GELU(), torch.nn.LayerNorm(512)).cuda()
        torch.compile(layers, mode="reduce-overhead")(torch.ones(512, 512, device="cuda")).sum().backward()
        check(layers[0].weight.grad)

    def test_inference():
        attend = torch.compile(lambda x: torch.nn.functional.scaled_dot_product_attention(x, x, x).relu())
        with torch.inference_mode():
            check(attend(torch.ones(1, 2, 16, 16, device="cuda")))
    """,
        "--compile-timing-cache=keep",
    )
    assert set(outcomes(result).values()) == {"compiled-only"}
    names = " ".join(each["kernel"] for each in result.report["compilations"] if each["compiler"] == "triton")
    assert [name for name in ("forward", "sin", "gelu", "backward", "relu") if name not in names] == []
    assert "graph break" not in result.text
    assert list((tmp_path / "inductor").rglob("*.py")) and not list(tmp_path.rglob("*.best_config"))


@pytest.mark.parametrize(("compiler", "cure"), [("no-such-compiler", "install g++"), ("false", "g++ 10 or later")])
def test_without_a_cpp_compiler_the_run_is_refused(project, monkeypatch, compiler, cure):
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    monkeypatch.setenv("CXX", compiler)
    project.write(test_it="import torch\ndef test_it(): pass")
    result = project.run(DRY)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert cure in result.text and "Traceback" not in result.text


def test_what_is_not_stood_in_for_is_named(project):
    project.write(
        test_it="""
        import torch

        def test_nvml(): torch.cuda.utilization()
        def test_default_type(): torch.set_default_tensor_type("torch.cuda.FloatTensor")
        def test_nccl(): torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), **ALONE)

        def test_gloo():
            torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), **ALONE)
            torch.distributed.barrier()
            torch.distributed.all_reduce(torch.ones(1, device="cuda"))

        ALONE = {"rank": 0, "world_size": 1}
        """
    )
    found = outcomes(project.run(DRY))
    assert "NVML" in found["test_nvml"] and "set_default_tensor_type" in found["test_default_type"]
    assert "NCCL" in found["test_nccl"] and "torch.distributed on GPU tensors" in found["test_gloo"]


def test_cuda_core_finds_the_current_stream(project):
    (project.path / "cuda").mkdir()
    (project.path / "cuda" / "core.py").touch()
    project.write(
        test_it="""
        import ctypes, torch, cuda.core

        def test_it():
            found = ctypes.c_void_p()
            with torch.cuda.Stream() as side:
                assert ctypes.CDLL(None).aoti_torch_get_current_cuda_stream(0, ctypes.byref(found)) == 0
            assert found.value == side.cuda_stream
        """
    )
    assert outcomes(project.run(DRY)) == {"test_it": "passed"}


def test_precompile_builds_the_launchers_of_a_triton_that_has_them(project):
    if not hasattr(pytest.importorskip("triton.backends.nvidia.driver"), "make_launcher"):
        pytest.skip("needs Triton 3.6 or older, which builds a launcher for each signature")
    project.write(
        test_it="""
        import torch, triton, triton.language as tl

        @triton.jit
        def fill(out, n):
            tl.store(out, n)

        def test_it():
            for n in (2, 2.0):
                fill[(1,)](torch.ones(1, device="cuda"), n)
        """
    )
    assert project.compiletime("precompile", "kept").ret == 0
    assert len(list(project.path.rglob("__triton_launcher*.so"))) == 2
