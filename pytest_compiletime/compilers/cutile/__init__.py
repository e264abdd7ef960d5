"""cuTile: its adapter, and its autotuner in a dry run."""

from pytest_compiletime.api import Adapter

COMPILE = "cuda.tile._compile"
ENTRANCE = f"{COMPILE}:compile_tile"
CACHE_VARIABLE = "CUDA_TILE_CACHE_DIR"

ADAPTER = Adapter(
    "cutile",
    "cuda.tile",
    f"{__name__}.adapter:install",
    entrance=ENTRANCE,
    cache_variables=[CACHE_VARIABLE],
    kept_caches=[CACHE_VARIABLE],
    precompile=f"{__name__}.precompile:install",
    distributions=["cuda-tile", "nvidia-cuda-tileiras"],
    tested="1.9",
    self_check=f"{__name__}.self_check:compile_kernel",
    settings={"EXPERIMENTAL_CUDA_TILE_DEBUG_BUILD": "0"},
    launches_on_gpu=True,
    dry_run=f"{__name__}.dry_run:install",
    requirement="cuda-tile",
)
