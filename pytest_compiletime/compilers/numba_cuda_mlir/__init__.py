"""numba-cuda-mlir: its adapter and its stand-in device. In a dry run it needs no more than the stand-in driver."""

from pytest_compiletime.api import Adapter
from pytest_compiletime.compilers import numba_cuda

ADAPTER = Adapter(
    "numba-cuda-mlir",
    "numba_cuda_mlir",
    f"{__name__}.adapter:install",
    cache_variables=["NUMBA_CACHE_DIR", "CUDA_CACHE_PATH"],
    distributions=["numba-cuda-mlir", *numba_cuda.NVIDIA_PACKAGES],
    tested="0.6",
    settings={**numba_cuda.ADAPTER.settings, "NUMBA_CUDA_MLIR_DISABLE_LTO_OPT": "0"},
    read_config=numba_cuda.ADAPTER.read_config,
    launches_on_gpu=True,
    stand_in=f"{__name__}.standin:install",
    stand_in_module="numba_cuda_mlir.descriptor",
    requirement="numba-cuda-mlir",
)
