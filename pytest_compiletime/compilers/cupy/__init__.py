"""CuPy: its adapter and its stand-in device."""

from pytest_compiletime.api import Adapter

ENTRANCE = "cupy.cuda.compiler:_NVRTCProgram.compile"

ADAPTER = Adapter(
    "cupy",
    "cupy",
    f"{__name__}.adapter:install",
    entrance=ENTRANCE,
    cache_variables=["CUPY_CACHE_DIR", "CUDA_CACHE_PATH"],
    kept_caches=["CUPY_CACHE_DIR"],
    precompile=f"{__name__}.precompile:install",
    distributions=["cupy", "cupy-*", "nvidia-cuda-nvrtc*"],
    oldest="13.6",
    tested="14.3",
    self_check=f"{__name__}.self_check:compile_kernel",
    settings={"CUPY_CUDA_COMPILE_WITH_DEBUG": "0", "CUPY_COMPILE_WITH_PTX": "0", "CUPY_NVRTC_USE_PCH": "0"},
    launches_on_gpu=True,
    stand_in=f"{__name__}.standin:install",
    dry_run=f"{__name__}.dry_run:install",
    compile_checks={
        "cupy._core._kernel": ["_decide_params_type"],
        "cupy._core.fusion": ["get_fusion"],
        "cupy._core._fusion_trace": ["trace"],
        "cupy_backends.cuda.api.driver": ["moduleGetFunction"],
    },
    assertions=["cupy.testing"],
    requirement=r"cupy(-cuda\w+)?",
    cuda_extra="cupy-cuda",
)
