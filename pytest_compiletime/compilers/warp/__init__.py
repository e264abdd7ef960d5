"""NVIDIA Warp: its adapter, and what it needs to build CUDA code with no GPU."""

from pytest_compiletime.api import Adapter

ADAPTER = Adapter(
    "warp",
    "warp",
    f"{__name__}.adapter:install",
    cache_variables=["WARP_CACHE_PATH", "CUDA_CACHE_PATH"],
    kept_caches=["WARP_CACHE_PATH"],
    distributions=["warp-lang"],
    tested="1.20",
    launches_on_gpu=True,
    stand_in=f"{__name__}.standin:install",
    dry_run=f"{__name__}.dry_run:install",
    compile_checks={
        "warp._src.codegen": ["__init__", "build"],
        "warp._src.context": [
            "get_module_hash",
            "infer_argument_types",
            "_add_normalized_overload",
            "pack_arg",
            "_raise_recorded_build_error",
        ],
    },
    requirement="warp-lang",
    cpu_use=r"\bimport warp\b",
)
