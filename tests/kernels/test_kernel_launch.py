import shutil
import sys
from pathlib import Path

import pytest

from pytest_compiletime.kernels import KernelCompiler, NoDeviceError
from pytest_compiletime.kernels.launch.parameters import entries

np = pytest.importorskip("numpy")
cuda = pytest.importorskip("numba.cuda")
cupy = pytest.importorskip("cupy")

from pytest_compiletime.kernels.launch import arguments  # noqa: E402  (it needs NumPy)

FILL = "__global__ void fill(float *out, float value, int n) { if (threadIdx.x < n) out[threadIdx.x] = value; }"


class OnDevice:
    """Host memory that describes itself as a device array, which is all that packing looks at."""

    def __init__(self, array):
        self.array = array
        self.__cuda_array_interface__ = array.__array_interface__


def zeros(*shape, dtype="float32", order="C"):
    return OnDevice(np.zeros(shape, dtype, order))


def takes_one(x):
    pass


def pack(kernel, *args):
    return arguments.pack(kernel.name, kernel.parameters, args)


def compile_for(type_):
    return KernelCompiler().compile(takes_one, f"void({type_})")


@pytest.mark.parametrize(
    ("type_", "argument"),
    [
        ("boolean", True),
        ("int8", -128),
        ("uint16", np.int64(65535)),
        ("int32", 7),
        ("uint64", 2**64 - 1),
        ("float16", 0.5),
        ("float32", 1),
        ("float64", np.float32(0.5)),
        ("complex64", 1 + 2j),
        ("complex128", 3.0),
        ("Tuple((int16, UniTuple(float32, 2), float32[::1]))", (1, (2.0, 3.0), zeros(4))),
        ("Array(float32, 0, 'C')", zeros()),
        ("boolean[::1]", zeros(3, dtype=bool)),
        ("complex64[::1, :]", zeros(2, 3, dtype="complex64", order="F")),
        ("float32[:, :, :]", zeros(2, 3, 4)),
    ],
)
def test_packing_matches_the_ptx_parameter_list(type_, argument):
    kernel = compile_for(type_)
    values = pack(kernel, argument)
    slots = entries(kernel.ptx)[kernel.symbol]
    assert [value.itemsize for value in values] == [slot.size for slot in slots]
    if type_ != "float16":  # numba passes it as 16 integer bits
        assert [value.dtype.kind == "f" for value in values] == [slot.kind == "f" for slot in slots]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [("x.size", 6), ("x.itemsize", 4), ("x.shape[0]", 2), ("x.shape[1]", 3), ("x.strides[1]", -8)],
)
def test_the_kernel_reads_each_array_field_where_we_put_it(expression, expected):
    namespace = {}
    exec(f"def probe(x, out): out[0] = {expression}", namespace)
    kernel = KernelCompiler().compile(namespace["probe"], "void(float32[:, :], int64[::1])")
    out = zeros(1, dtype="int64")
    values = pack(kernel, OnDevice(np.zeros((2, 6), "float32")[:, ::-2]), out)
    read = [value for index, value in enumerate(values) if f"[{kernel.symbol}_param_{index}]" in kernel.ptx]
    assert read == [expected, out.array.ctypes.data]


def test_values_are_converted_to_the_signature():
    assert [value.tobytes() for value in pack(compile_for("complex64"), 1 + 2j)] == [
        np.float32(1).tobytes(),
        np.float32(2).tobytes(),
    ]


def test_strides_are_worked_out_for_a_dense_array():
    assert pack(compile_for("float32[:, :, ::1]"), zeros(2, 3, 4))[-3:] == (48, 16, 4)


@pytest.mark.parametrize("shape", [(1, 5), (5, 1), (0, 5)])
def test_degenerate_arrays_have_both_layouts(shape):
    assert pack(compile_for("float32[::1, :]"), zeros(*shape))[5:7] == shape


@pytest.mark.parametrize(
    ("type_", "argument", "message"),
    [
        ("float32[::1]", zeros(3, dtype="float64"), "dtype float32, not float64"),
        ("float32[::1]", zeros(3, 3), "1-dimensional"),
        ("float32[::1]", OnDevice(np.zeros(6, "float32")[::2]), "ascontiguousarray"),
        ("float32[::1, :]", zeros(2, 3), "asfortranarray"),
        ("float32[::1]", OnDevice(np.frombuffer(bytes(8), "float32")), "writable"),
        ("float32[::1]", np.zeros(3, "float32"), "not numpy.ndarray; copy it with cupy.asarray"),
        ("int32", 1.5, "converts to int32, not float"),
        ("int32", np.int64(2**31), "fit in int32"),
        ("uint8", -1, "fit in uint8"),
        ("float32", 1j, "converts to float32, not complex"),
        ("float32", zeros(1), "must be a scalar"),
        ("UniTuple(int32, 2)", (1, 2, 3), "tuple of 2"),
        ("Optional(float32)", 0, "launch passes only"),
    ],
)
def test_mismatched_argument(type_, argument, message):
    with pytest.raises(TypeError, match=f"argument x of .*takes_one .*{message}"):
        pack(compile_for(type_), argument)


def test_wrong_number_of_arguments():
    with pytest.raises(TypeError, match=r"takes_one\(x\) takes 1 arguments, not 2"):
        pack(compile_for("int32"), 1, 2)


def test_source_kernel_takes_pointers_and_exact_scalars():
    out = zeros(4)
    values = pack(KernelCompiler().compile_source(FILL, "fill"), out, np.float32(2), np.int32(4))
    assert values == (out.array.ctypes.data, 2, 4)
    assert [value.itemsize for value in values] == [8, 4, 4]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((zeros(4), np.float32(2), 4), r"#3 .*numpy.int32\(n\)"),
        ((zeros(4), np.float64(2), np.int32(4)), "#2 .*4-byte float, not numpy.float64"),
        ((zeros(4), np.int32(2), np.int32(4)), "#2 .*4-byte float, not numpy.int32"),
        ((OnDevice(np.zeros(6)[::2]), np.float32(2), np.int32(4)), "#1 .*contiguous"),
    ],
)
def test_mismatched_source_argument(args, message):
    with pytest.raises(TypeError, match=message):
        pack(KernelCompiler().compile_source(FILL, "fill"), *args)


def test_dimensions_are_padded():
    assert arguments.dimensions("grid", np.int32(4)) == (4, 1, 1)
    assert arguments.dimensions("grid", [4, 2]) == (4, 2, 1)


@pytest.mark.parametrize("value", [0, -1, 2.0, (), (1, 0), (1, 1, 1, 1), "4", None])
def test_bad_dimensions(value):
    with pytest.raises(ValueError, match="block must be one to three positive integers"):
        arguments.dimensions("block", value)


@pytest.mark.skipif(cuda.is_available(), reason="needs a machine with no GPU")
def test_launch_with_no_device():
    with pytest.raises(NoDeviceError, match=r"cannot launch .*takes_one: no usable CUDA device"):
        compile_for("int32").launch(1, 1, 5)


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in driver is for Linux")
def test_the_driver_gets_from_us_what_it_gets_from_numba_cuda(project):
    shutil.copy(Path(__file__).with_name("with_driver.py"), project.path / "test_with_driver.py")
    project.write_ini("[pytest]\ncompile_timing_arch = sm_80")
    project.pytest("-p", "driver_only").assert_outcomes(passed=53)
