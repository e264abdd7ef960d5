"""What the driver gets from our `launch`, against what it gets from numba-cuda's own.

test_kernel_launch.py runs this file in a process that has the stand-in driver.
"""

import ctypes
import enum
import gc
import random
from typing import NamedTuple

import cupy
import numpy as np
import pytest
from numba import cuda
from numba.cuda import random as cuda_random

from pytest_compiletime.compilers.device import _stub, tally
from pytest_compiletime.kernels import KernelCompiler
from pytest_compiletime.kernels.launch.parameters import entries

pytestmark = pytest.mark.filterwarnings("error::pytest_compiletime.kernels.CacheWarning", "ignore:.*Grid size")

NUMBERS = ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")
RECORDS = (np.dtype([("a", "i1"), ("b", "f8")], align=True), np.dtype([("x", "f4"), ("y", "i2", (3,))], align=True))
LINKED = 'extern "C" __device__ int seven(int *result) { *result = 7; return 0; }'


class Launch(NamedTuple):
    grid: tuple
    block: tuple
    shared_bytes: int
    stream: int
    cooperative: bool
    parameters: list


class Colour(enum.Enum):
    RED = 3


def seen_by_driver(kernel, launch):
    """What the driver gets in `launch()`. The kernel's PTX says how long each parameter is."""
    sizes = [slot.size for slot in entries(kernel.ptx)[kernel.symbol]]
    seen = []

    def watch(name, grid, block, shared_bytes, stream, cooperative, address):
        pointers = (ctypes.c_void_p * len(sizes)).from_address(address)
        values = [ctypes.string_at(pointer, size) for pointer, size in zip(pointers, sizes, strict=True)]
        seen.append(Launch(grid, block, shared_bytes, stream, cooperative, values))

    _stub.watch(watch)
    try:
        launch()
    finally:
        _stub.watch(None)
    [only] = seen
    return only


def both_launches(dispatcher, grid, block, *args, shared_bytes=0):
    """Launch through numba-cuda and through us, check that the driver cannot tell which was which, and return that."""
    signature = tuple(map(dispatcher.typeof_pyval, args))
    kernel = KernelCompiler().compile(dispatcher, signature)
    ours = seen_by_driver(kernel, lambda: kernel.launch(grid, block, *args, shared_bytes=shared_bytes))
    stock = seen_by_driver(kernel, lambda: dispatcher[grid, block, 0, shared_bytes](*args))
    assert ours == stock
    stock_ptx = dispatcher.overloads[signature].library.get_asm_str()
    assert list(entries(stock_ptx).values()) == list(entries(kernel.ptx).values())
    return ours


def any_scalar(draw):
    dtype = np.dtype(draw.choice(NUMBERS))
    value = draw.uniform(-100, 100)
    if dtype.kind in "iu":
        return dtype.type(draw.randint(np.iinfo(dtype).min, np.iinfo(dtype).max))
    others = [True, -7, 2.25, 1 - 2j, np.datetime64(5, "D"), np.timedelta64(-3, "ms"), Colour.RED]
    return draw.choice([dtype.type(complex(value, 1) if dtype.kind == "c" else value)] * 7 + others)


def any_array(draw):
    shape = tuple(draw.randint(2, 5) for _ in range(draw.randint(0, 4)))
    dtype = draw.choice([*NUMBERS, *RECORDS, *RECORDS, "M8[s]"])
    order = draw.choice("CF")
    array = cuda.device_array(shape, dtype, order=order)
    if dtype in NUMBERS and draw.random() < 0.5:
        array = cupy.empty(shape, dtype, order=order)
    if shape and draw.random() < 0.5:
        array = array[tuple(slice(draw.randint(0, 1), None, draw.choice([1, 2])) for _ in shape)]
    return array


def any_record(draw):
    return cuda.device_array(3, draw.choice(RECORDS))[1]


def any_argument(draw, depth=0):
    if depth < 2 and draw.random() < 0.25:
        return tuple(any_argument(draw, depth + 1) for _ in range(draw.randint(1, 3)))
    return draw.choice([any_scalar, any_scalar, any_array, any_array, any_record])(draw)


@pytest.mark.parametrize("seed", range(40))
def test_any_arguments(seed):
    draw = random.Random(seed)
    grid, block = (tuple(draw.randint(1, 8) for _ in range(draw.randint(1, 3))) for _ in range(2))
    args = [any_argument(draw) for _ in range(5)]
    launch = both_launches(cuda.jit(lambda a, b, c, d, e: None), grid, block, *args, shared_bytes=draw.choice([0, 96]))
    assert len(launch.parameters) >= len(args)


def test_random_states():
    @cuda.jit
    def draw(states, out):
        out[0] = cuda_random.xoroshiro128p_uniform_float32(states, 0)

    states = cuda_random.create_xoroshiro128p_states(8, seed=1)
    assert len(both_launches(draw, 1, 8, states, cuda.device_array(1, "f4")).parameters) == 14


def test_records_of_another_layout_are_refused():
    kernel = KernelCompiler().compile(lambda x: None, (cuda.jit(lambda: None).typeof_pyval(np.zeros(1, RECORDS[0])),))
    with pytest.raises(TypeError, match="must have dtype"):
        kernel.launch(1, 1, cuda.device_array(1, [("b", "f8"), ("a", "i8")]))


def test_a_cooperative_grid_is_never_cut_down():
    @cuda.jit
    def synchronised(x):
        cuda.cg.this_grid().sync()

    assert both_launches(synchronised, 4, 32, 1).cooperative
    most = synchronised.overloads[(cuda.int64,)].max_cooperative_grid_blocks(1024)
    assert both_launches(synchronised, most, 1024, 1).grid == (most, 1, 1)
    launches = tally.read(tally.Counter.LAUNCHES)
    with pytest.raises(ValueError, match=f"holds only {most} such blocks"):
        KernelCompiler().compile(synchronised, "void(int64)").launch(most + 1, 1024, 1)
    assert tally.read(tally.Counter.LAUNCHES) == launches


@pytest.mark.parametrize(("name", "cooperative"), [("before", False), ("together", True), ("after", False)])
def test_cpp_that_synchronises_its_grid(name, cooperative):
    source = """
    #include <cooperative_groups.h>
    __global__ void before(int x) { cooperative_groups::this_thread_block().sync(); }
    __global__ void together(int x) { cooperative_groups::this_grid().sync(); }
    __global__ void after(int x) {}
    """
    kernel = KernelCompiler().compile_source(source, name)
    assert seen_by_driver(kernel, lambda: kernel.launch(2, 32, np.int32(1))).cooperative == cooperative


def test_more_than_48_kb_of_shared_memory_is_asked_for():
    kernel = KernelCompiler().compile(lambda x: None, "void(int64)")
    assert seen_by_driver(kernel, lambda: kernel.launch(1, 1, 1, shared_bytes=100_000)).shared_bytes == 100_000
    with pytest.raises(ValueError, match="no 1,000,000 bytes of shared memory"):
        kernel.launch(1, 1, 1, shared_bytes=1_000_000)


def test_it_launches_on_cupys_stream_after_waiting_for_the_arguments():
    kernel = KernelCompiler().compile(lambda x: None, "void(UniTuple(float64[::1], 1))")
    kernel.launch(1, 1, (cupy.zeros(1),))
    assert tally.read(tally.Counter.WAITS) == 0
    written_elsewhere = cuda.device_array(1, stream=cuda.stream())
    with cupy.cuda.Stream() as stream:
        assert seen_by_driver(kernel, lambda: kernel.launch(1, 1, (written_elsewhere,))).stream == stream.ptr
    assert tally.read(tally.Counter.WAITS) == 1


@pytest.mark.parametrize("declared", [False, True], ids=["linked by the kernel", "linked by a declaration"])
def test_a_linked_files_callbacks_are_called_also_after_a_cache_hit(declared, tmp_path):
    for cache in ("miss", "disk"):
        calls = []
        source = cuda.CUSource(
            LINKED,
            setup_callback=lambda code, calls=calls: calls.append(("setup", type(code).__name__)),
            teardown_callback=lambda code, calls=calls: calls.append(("teardown", type(code).__name__)),
        )
        seven = cuda.declare_device("seven", "int32()", link=[source] if declared else [])

        def function(x):
            x[0] = seven()  # noqa: B023

        dispatcher = cuda.jit(link=[] if declared else [source])(function)
        kernel = KernelCompiler(tmp_path).compile(dispatcher, "void(float64[::1])")
        for _ in range(2):
            kernel.launch(1, 1, cupy.zeros(1))
        assert (kernel.cache, calls) == (cache, [("setup", "ObjectCode")])
        del kernel
        gc.collect()
        assert calls[1:] == [("teardown", "ObjectCode")]
    calls.clear()
    dispatcher[1, 1](cupy.zeros(1))
    assert calls == [("setup", "ObjectCode")]


def test_a_callback_may_be_a_built_in_method():
    calls = []
    seven = cuda.declare_device("seven", "int32()", link=[cuda.CUSource(LINKED, setup_callback=calls.append)])

    def function(x):
        x[0] = seven()

    KernelCompiler().compile(function, "void(float64[::1])").launch(1, 1, cupy.zeros(1))
    assert len(calls) == 1


def test_a_kernel_that_allocates_is_linked_with_numbas_runtime(monkeypatch):
    monkeypatch.setattr(cuda.config, "CUDA_ENABLE_NRT", True)

    @cuda.jit
    def allocates(out):
        out[0] = np.ones(out.size).sum()

    assert "NRT_" in KernelCompiler().compile(allocates, "void(float64[::1])").ptx
    both_launches(allocates, 1, 1, cuda.device_array(3))


def test_the_target_is_the_one_that_numba_cuda_picks(kernel_compiler):
    dispatcher = cuda.jit("void(int64)")(lambda x: None)
    assert ".target sm_90a" in dispatcher.overloads[(cuda.int64,)].library.get_asm_str()
    assert ".target sm_90a" in kernel_compiler.compile(dispatcher, "void(int64)").ptx  # whatever the flag says
