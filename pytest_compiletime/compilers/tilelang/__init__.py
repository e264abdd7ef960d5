"""TileLang: its adapter, its launches in a dry run, and its part of precompiling."""

from pytest_compiletime.api import Adapter

ADAPTER = Adapter(
    "tilelang",
    "tilelang",
    f"{__name__}.adapter:install",
    entrance="tilelang.engine.lower:lower_to_host_device_ir",
    cache_variables=["TILELANG_CACHE_DIR"],
    kept_caches=["TILELANG_CACHE_DIR"],
    precompile=f"{__name__}.precompile:install",
    distributions=["tilelang", "apache-tvm-ffi", "z3-solver", "nvidia-cuda-nvcc"],
    oldest="0.1.16",
    tested="0.1.16",
    self_check=f"{__name__}.self_check:compile_kernel",
    settings={
        "TILELANG_DISABLE_CACHE": "0",
        "TILELANG_EXECUTION_BACKEND": "auto",
        "TILELANG_ENABLE_IR_SPAN": "1",
        "TILELANG_LAYOUT_COST_MODEL": "",
        "TILELANG_PASS_DIFF": "0",
        "TILELANG_PASS_PROFILE": "0",
        "TL_LOWER_TRACE": "0",
    },
    launches_on_gpu=True,
    stand_in=f"{__name__}.standin:install",
    dry_run=f"{__name__}.dry_run:install",
    compile_checks={
        "tilelang.language.eager.builder": ["impl", "_build_tir_template", "_is_lazy_style"],
        f"{__name__}.launches": ["check_fit", "_check_count"],
    },
    assertions=["tilelang.profiler:Profiler", f"{__name__}.dry_run"],
    requirement="tilelang",
)
