"""numba-cuda: its adapter and its stand-in device. In a dry run it needs no more than the stand-in driver."""

from pytest_compiletime.api import Adapter
from pytest_compiletime.compilers.numba import COMMON_SETTINGS, read_config

ENTRANCE = "numba.cuda.cudadrv.nvvm:compile_ir"  # the CUDA target that is built into numba has it too
NVIDIA_PACKAGES = ["cuda-core", "nvidia-nvvm", "nvidia-nvjitlink*", "nvidia-cuda-nvcc*"]

ADAPTER = Adapter(
    "numba-cuda",
    "numba.cuda",
    f"{__name__}.adapter:install",
    entrance=ENTRANCE,
    cache_variables=["CUDA_CACHE_PATH"],
    precompile="pytest_compiletime.kernels.stock.cuda:install",
    cache_advice="add cache=True to its @cuda.jit",
    distributions=["numba-cuda", *NVIDIA_PACKAGES],
    oldest="0.20",
    tested="0.30",
    self_check=f"{__name__}.self_check:compile_kernel",
    settings={
        **COMMON_SETTINGS,
        "NUMBA_CUDA_DEBUGINFO": "0",
        "NUMBA_CUDA_ENABLE_NRT": "0",
        "NUMBA_CUDA_NRT_STATS": "0",
    },
    read_config=read_config,
    jit_switch="NUMBA_ENABLE_CUDASIM",
    jit_switch_value="numba.core.config:ENABLE_CUDASIM",
    launches_on_gpu=True,
    stand_in=f"{__name__}.standin:install",
    compile_checks={
        "numba.cuda.decorators": ["jit", "_jit", "autojit"],
        "numba.cuda.dispatcher": ["typeof_pyval", "_compile_for_args", "compile"],
    },
    requirement="numba-cuda",
    cuda_extra="cuda",
)
