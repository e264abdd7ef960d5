"""Triton: its adapter, and its driver in a dry run."""

from pytest_compiletime.api import Adapter

ADAPTER = Adapter(
    "triton",
    "triton",
    f"{__name__}.adapter:install",
    entrance="triton.compiler.compiler:compile",
    cache_variables=["TRITON_CACHE_DIR"],
    kept_caches=["TRITON_CACHE_DIR"],
    precompile=f"{__name__}.precompile:install",
    distributions=["triton", "triton-*", "pytorch-triton*"],
    oldest="3.4",
    tested="3.9",
    self_check=f"{__name__}.self_check:compile_kernel",
    settings={
        "TRITON_DEBUG": "0",
        "TRITON_DISABLE_LINE_INFO": "0",
        "TRITON_ENABLE_ASAN": "0",
        "TRITON_INSTRUMENTATION_MODE": "",
        "TRITON_F32_DEFAULT": "",
        "DISABLE_LLVM_OPT": "0",
        "DISABLE_PTXAS_OPT": "0",
        "PTXAS_OPTIONS": "",
    },
    flag_lists=["PTXAS_OPTIONS"],
    jit_switch="TRITON_INTERPRET",
    jit_switch_value="triton:knobs.runtime.interpret",
    launches_on_gpu=True,
    dry_run=f"{__name__}.dry_run:install",
    compile_checks={
        "triton.runtime.jit": ["_pack_args", "_do_compile"],
        "triton.backends.nvidia.compiler": ["parse_options"],
        "triton.compiler.compiler": ["_init_handles", "_raise_error"],
    },
    requirement="(pytorch-)?triton",
)
