"""cuda.core: the adapter for its `Program` and `Linker`. In a dry run it needs no more than the stand-in driver."""

from pytest_compiletime.api import Adapter

BACKEND = "cuda.core._program:_program_compile_uncached"  # what `Program.compile` calls unless its cache hits
CACHE_VARIABLE = "COMPILETIME_CUDA_CORE_CACHE"  # cuda.core has none of its own

# It names no oldest version, since a suite of numba-cuda's imports cuda.core too, and must not be refused for that.
ADAPTER = Adapter(
    "cuda-core",
    "cuda.core",
    f"{__name__}.adapter:install",
    cache_variables=[CACHE_VARIABLE, "CUDA_CACHE_PATH"],
    kept_caches=[CACHE_VARIABLE],
    precompile=f"{__name__}.precompile:install",
    cache_advice="pass cache=FileStreamProgramCache() to Program.compile",
    distributions=["cuda-core", "nvidia-cuda-nvrtc*", "nvidia-nvjitlink*", "nvidia-nvvm"],
    tested="1.3",
    self_check=f"{__name__}.self_check:compile_kernel",
    launches_on_gpu=True,
    compile_checks={"cuda.core._module": ["get_kernel"]},
    requirement="cuda-core",
)
