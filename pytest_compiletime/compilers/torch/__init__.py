"""PyTorch: the adapter for torch.compile, and its GPU tensors in a dry run."""

from pytest_compiletime.api import Adapter

# Most suites that import PyTorch never call this, and those must get a verdict even if other hooks are missing.
ENTRANCE = "torch._dynamo.convert_frame:_compile"

ADAPTER = Adapter(
    "torch",
    "torch",  # not `torch._dynamo`, which the modules that we hook import halfway through themselves
    f"{__name__}.adapter:install",
    entrance=ENTRANCE,
    cache_variables=["TORCHINDUCTOR_CACHE_DIR"],
    kept_caches=["TORCHINDUCTOR_CACHE_DIR"],
    distributions=["torch", "sympy"],
    oldest="2.8",
    tested="2.13",
    self_check=f"{__name__}.self_check:compile_kernel",
    settings={
        "TORCHINDUCTOR_MAX_AUTOTUNE": "0",
        "TORCHINDUCTOR_FREEZING": "0",
        "TORCHINDUCTOR_CPP_WRAPPER": "0",
        "TORCH_COMPILE_DEBUG": "0",
        "TORCHDYNAMO_CAPTURE_SCALAR_OUTPUTS": "0",
    },
    jit_switch="TORCH_COMPILE_DISABLE",
    jit_switch_value="torch._dynamo.config:disable",
    launches_on_gpu=False,  # it falls back on the CPU by itself
    dry_run=f"{__name__}.dry_run:install",
    assertions=["torch.testing"],
    requirement="torch",
    cpu_use=r"\btorch\.compile\b",
)
