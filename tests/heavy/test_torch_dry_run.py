"""A dry run of tests that launch Triton kernels on PyTorch's GPU tensors, with any build of PyTorch."""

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


def test_a_suite_on_gpu_tensors(project):
    project.write(test_it=TESTS)
    result = project.run(DRY)
    found = {
        test["test"].partition("::")[2]: test["stopped_early"] or test["outcome"] for test in result.report["tests"]
    }
    assert "limit of 100,000 reads" in found.pop("test_polling")
    assert found == {
        "test_training": "compiled-only",
        "test_gradients": "compiled-only",
        "test_benchmark": "compiled-only",
        "test_where_tensors_are": "passed",
        "test_device": "passed",
        "test_unsupported": "Unsupported: a dry run does not stand in for this part of torch.cuda",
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


def test_a_made_up_tensor_is_not_saved(project):
    saving = """
    def test_saving():
        x = torch.ones(16, device="cuda", dtype=torch.bfloat16)
        torch.save(launch(forward, x).cpu(), "result.pt")
    """
    project.write(test_it=TESTS + saving)
    [test] = project.run(DRY, "-k", "test_saving").report["tests"]
    assert "a dry run keeps no result" in test["stopped_early"]
    assert not (project.path / "result.pt").exists()
