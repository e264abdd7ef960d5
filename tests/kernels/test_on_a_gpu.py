"""The bundled compiler's kernels compute the right results on a real device."""

import pytest

from pytest_compiletime.kernels import KernelCompiler

np = pytest.importorskip("numpy")
cuda = pytest.importorskip("numba.cuda")
cuda_random = pytest.importorskip("numba.cuda.random")
cupy = pytest.importorskip("cupy")

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:.*Grid size")]

FILL = "__global__ void fill(float *out, float value, int n) { if (threadIdx.x < n) out[threadIdx.x] = value; }"
BLOCKS = 64


def test_python_kernel():
    def affine(out, x, scale, shift, negate):
        i, j = cuda.grid(2)
        if i < out.shape[0] and j < out.shape[1]:
            value = scale * x[i, j] + shift[0] * shift[1].imag
            out[i, j] = -value if negate else value

    signature = "void(float32[:, ::1], float32[:, :], float32, Tuple((int16, complex64)), boolean)"
    x = cupy.asarray(np.arange(60, dtype="float32").reshape(6, 10))
    out = cupy.empty((6, 5), "float32")
    KernelCompiler().compile(affine, signature).launch((2, 2), (4, 4), out, x[:, ::2], 2, (3, 5j), True)
    np.testing.assert_array_equal(out.get(), -(2 * x.get()[:, ::2] + 15))


def test_source_kernel():
    out = cupy.zeros(4, "float32")
    KernelCompiler().compile_source(FILL, "fill").launch(1, 32, out, np.float32(2), np.int32(3))
    assert out.get().tolist() == [2, 2, 2, 0]


@pytest.mark.parametrize("positions", ["none", "light", "full"])
def test_a_kernel_from_the_disk_cache(positions, tmp_path):
    def squares(out):
        out[cuda.grid(1)] = cuda.grid(1) ** 2

    for cache in ("miss", "disk"):
        kernel = KernelCompiler(tmp_path, positions=positions).compile(squares, "void(int64[::1])")
        out = cupy.zeros(4, "int64")
        kernel.launch(1, 4, out)
        assert (kernel.cache, out.get().tolist()) == (cache, [0, 1, 4, 9])


def test_the_target_is_the_one_that_numba_cuda_picks():
    dispatcher = cuda.jit("void(int64)")(lambda x: None)
    stock = dispatcher.overloads[(cuda.int64,)].library.get_asm_str()
    [target] = [line for line in stock.splitlines() if line.startswith(".target")]
    assert target in KernelCompiler().compile(dispatcher, "void(int64)").ptx.splitlines()


def test_random_states_give_numba_cudas_numbers():
    @cuda.jit
    def draw(states, out):
        out[cuda.grid(1)] = cuda_random.xoroshiro128p_uniform_float32(states, cuda.grid(1))

    stock = (cuda_random.create_xoroshiro128p_states(8, seed=1), cuda.device_array(8, "f4"))
    ours = (cuda_random.create_xoroshiro128p_states(8, seed=1), cuda.device_array(8, "f4"))
    draw[1, 8](*stock)
    KernelCompiler().compile(draw, draw.signatures[0]).launch(1, 8, *ours)
    assert len(set(ours[1].copy_to_host())) == 8
    np.testing.assert_array_equal(ours[1].copy_to_host(), stock[1].copy_to_host())


def test_a_python_kernel_synchronises_its_grid():
    def count(arrived, seen):
        cuda.atomic.add(arrived, 0, 1)
        cuda.cg.this_grid().sync()
        seen[cuda.blockIdx.x] = arrived[0]

    kernel = KernelCompiler().compile(count, "void(int32[::1], int32[::1])")
    seen = cupy.zeros(BLOCKS, "int32")
    kernel.launch(BLOCKS, 1, cupy.zeros(1, "int32"), seen)
    assert seen.get().tolist() == [BLOCKS] * BLOCKS
    with pytest.raises(ValueError, match="holds only"):
        kernel.launch(1_000_000, 1, cupy.zeros(1, "int32"), cupy.zeros(1_000_000, "int32"))


def test_cpp_synchronises_its_grid():
    source = """
    #include <cooperative_groups.h>
    __global__ void count(int *arrived, int *seen) {
        atomicAdd(arrived, 1);
        cooperative_groups::this_grid().sync();
        seen[blockIdx.x] = *arrived;
    }
    """
    seen = cupy.zeros(BLOCKS, "int32")
    KernelCompiler().compile_source(source, "count").launch(BLOCKS, 1, cupy.zeros(1, "int32"), seen)
    assert seen.get().tolist() == [BLOCKS] * BLOCKS


def test_more_than_48_kb_of_shared_memory():
    def total(out):
        shared = cuda.shared.array(0, np.int32)
        for index in range(shared.size):
            shared[index] = 1
        for index in range(shared.size):
            out[0] += shared[index]

    kernel = KernelCompiler().compile(total, "void(int32[::1])")
    out = cupy.zeros(1, "int32")
    kernel.launch(1, 1, out, shared_bytes=60_000)
    assert out.get().tolist() == [15_000]
    with pytest.raises(ValueError, match="no 1,000,000 bytes of shared memory"):
        kernel.launch(1, 1, out, shared_bytes=1_000_000)


def test_a_linked_file_is_set_up_and_called():
    calls = []
    text = 'extern "C" __device__ int seven(int *result) { *result = 7; return 0; }'
    seven = cuda.declare_device("seven", "int32()", link=[cuda.CUSource(text, setup_callback=calls.append)])

    def call(out):
        out[0] = seven()

    out = cupy.zeros(1, "int32")
    KernelCompiler().compile(call, "void(int32[::1])").launch(1, 1, out)
    assert (out.get().tolist(), len(calls)) == ([7], 1)


def test_a_kernel_that_allocates(monkeypatch):
    monkeypatch.setattr(cuda.config, "CUDA_ENABLE_NRT", True)

    def allocates(out):
        out[0] = np.ones(out.size).sum()

    out = cupy.zeros(3)
    KernelCompiler().compile(allocates, "void(float64[::1])").launch(1, 1, out)
    assert out.get().tolist() == [3, 0, 0]


def test_a_launch_waits_for_the_stream_that_writes_its_argument():
    @cuda.jit
    def write_late(x):
        for _ in range(100):
            cuda.nanosleep(1_000_000)
        x[0] = 5

    def copy(x, out):
        out[0] = x[0]

    kernel = KernelCompiler().compile(copy, "void(float64[::1], float64[::1])")
    out = cupy.zeros(1)
    kernel.launch(1, 1, out, out)  # loading a kernel waits for all streams, which would hide a fault
    stream = cuda.stream()
    x = cuda.to_device(np.zeros(1), stream=stream)
    write_late[1, 1, stream](x)
    with cupy.cuda.Stream(non_blocking=True):
        kernel.launch(1, 1, x, out)
        assert out.get().tolist() == [5]
