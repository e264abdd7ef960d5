"""NVIDIA's CuTe DSL: its adapter, and what it needs with no GPU."""

from pytest_compiletime.api import Adapter

ADAPTER = Adapter(
    "cute",
    "cutlass.cute",
    f"{__name__}.adapter:install",
    entrance="cutlass.base_dsl.dsl:BaseDSL.generate_original_ir",
    # `cute.compile` has no cache, so the two best-known libraries of kernels have each made their own.
    cache_variables=["CUTE_DSL_CACHE_DIR", "QUACK_CACHE_DIR", "FLASH_ATTENTION_CUTE_DSL_CACHE_DIR"],
    kept_caches=["CUTE_DSL_CACHE_DIR"],
    precompile=f"{__name__}.precompile:install",
    distributions=["nvidia-cutlass-dsl"],
    oldest="4.9",
    tested="4.9",
    self_check=f"{__name__}.self_check:compile_kernel",
    settings={
        "CUTE_DSL_DEBUG": "0",
        "CUTE_DSL_LINEINFO": "0",
        "CUTE_DSL_ENABLE_ASSERTIONS": "0",
        "CUTE_DSL_ENABLE_PYIR": "0",
        "CUTE_DSL_ENABLE_TVM_FFI": "0",
        "CUTE_DSL_VERIFY_TRACE": "0",
        "CUTE_DSL_DRYRUN": "0",
        "CUTE_DSL_COMPILER_BACKEND": "legacy",
        "CUTE_DSL_COMPILER_OPT": "",
    },
    flag_lists=["CUTE_DSL_COMPILER_OPT"],
    launches_on_gpu=True,
    stand_in=f"{__name__}.device:stand_in",
    dry_run=f"{__name__}.device:dry_run",
    compile_checks={"cutlass.base_dsl.compiler": ["_compile"]},
    requirement="nvidia-cutlass-dsl",
)
