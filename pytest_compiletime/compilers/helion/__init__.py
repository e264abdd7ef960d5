"""Helion: the adapter for its own stages, and its autotuner in a dry run. Triton's adapter records the rest."""

from pytest_compiletime.api import Adapter

ENTRANCE = "helion.runtime.kernel:BoundKernel.__init__"

ADAPTER = Adapter(
    "helion",
    "helion",
    f"{__name__}.adapter:install",
    entrance=ENTRANCE,
    precompile=f"{__name__}.precompile:install",
    distributions=["helion"],
    tested="1.5",
    self_check=f"{__name__}.self_check:compile_kernel",
    settings={
        "HELION_BACKEND": "triton",
        "HELION_AUTOTUNE_EFFORT": "full",
        "HELION_FORCE_AUTOTUNE": "0",
        "HELION_STATIC_SHAPES": "1",
        "HELION_FAST_MATH": "0",
        "HELION_DEBUG_DTYPE_ASSERTS": "0",
    },
    jit_switch="HELION_INTERPRET",
    launches_on_gpu=True,
    dry_run=f"{__name__}.dry_run:install",
    compile_checks={"helion.runtime.kernel": ["_validate_bind_args", "normalize_args", "_normalized_config_copy"]},
    requirement="helion",
)
