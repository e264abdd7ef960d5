"""JAX: its adapter, the names of its kernels, and its disk cache."""

from pytest_compiletime.api import Adapter

ADAPTER = Adapter(
    "jax",
    "jax",
    f"{__name__}.adapter:install",
    entrance="jax._src.compiler:compile_or_get_cached",
    cache_variables=["COMPILETIME_JAX_CACHE"],
    kept_caches=["COMPILETIME_JAX_CACHE"],
    precompile=f"{__name__}.cache:switch_on",
    cache_advice="set JAX_COMPILATION_CACHE_DIR, and JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0",
    cache_is_global=True,
    distributions=["jax", "jaxlib", "jax-cuda*"],
    oldest="0.6",
    tested="0.12.2",
    self_check=f"{__name__}.self_check:compile_kernel",
    settings={
        "XLA_FLAGS": "",
        "JAX_ENABLE_X64": "0",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "0",
        "JAX_OPTIMIZATION_LEVEL": "unknown",
        "JAX_ENABLE_CHECKS": "0",
        "JAX_CHECK_TRACER_LEAKS": "0",
        "JAX_DEBUG_KEY_REUSE": "0",
        "JAX_DEFAULT_PRNG_IMPL": "threefry2x32",
        "JAX_THREEFRY_PARTITIONABLE": "1",
        "JAX_USE_SHARDY_PARTITIONER": "1",
    },
    flag_lists=["XLA_FLAGS"],
    jit_switch="JAX_DISABLE_JIT",
    jit_switch_value="jax:config.jax_disable_jit",
    launches_on_gpu=False,  # it falls back on the CPU by itself
    dry_run=f"{__name__}.dry_run:install",
    compile_checks={},
    requirement="jax",
    cpu_use=r"\bjax\.jit\b|from jax import [^\n]*\bjit\b",
)
