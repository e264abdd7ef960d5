"""The results that CuPy's own kernels and cuFFT have in a dry run.

A dry run mutes `assert`, so the tests inside these projects raise other errors, which stop them early.
"""

import pytest
from dry import DRY, kernels, needs_linux, outcomes
from installed import needs_cuda

pytestmark = [needs_linux, needs_cuda, pytest.mark.new_interpreter]

ONLY = "compiled-only"
HEADER = """
    import cupy, numpy, pytest
    from pytest_compiletime.compilers.device import tally

    def require(condition, *details):
        if not condition:
            raise RuntimeError(*details)
"""
# `a` and `b` are integers of one shape, `f` is floats, and `long` has more elements than one chunk of a scan.
EXPRESSIONS = [
    "a * b - 3",
    "divmod(a, 4)[1]",
    "xp.add(a, b, out=a)",
    "xp.where(a > b, a, b)",
    "(f / 0).clip(-1, 1)",
    "xp.nan_to_num(xp.sqrt(f), nan=5)",
    "xp.tril(a, 1)",
    "a.T.astype(float)[::-1]",
    "xp.arange(2, a.size, 3)",
    "xp.linspace(0, 1, a.size)",
    "xp.full(3, a.size)",
    "a.sum()",
    "a.max(axis=1)",
    "a.sum(axis=0, keepdims=True)",
    "f.argmin()",
    "f.mean()",
    "f.var(axis=0)",
    "a.cumsum()",
    "a.cumprod(axis=0)",
    "xp.sort(a, axis=0)",
    "xp.argsort(f)",
    "xp.lexsort(a)",
    "xp.unique(a)",
    "xp.unique(xp.sqrt(f))",
    "xp.searchsorted(xp.sort(a[0]), b, 'right')",
    "xp.bincount(a.ravel())",
    "a[a > b]",
    "long[long > 4]",
    "xp.argwhere(a > b)",
    "xp.nonzero(long > 4)[0]",
    "a[:, b[0] % 2]",
    "a[b % 2, a % 2]",
    "assign(a, a > b, 7)",
    "assign(a, (slice(None), xp.arange(2)), b[:, :2])",
    "xp.concatenate([a, b] * 5, axis=1)",
    "xp.concatenate([a, b[:1]] * 5)",
]


def test_results_are_numpys(project):
    project.write(
        test_it=HEADER
        + f"""
    def assign(array, index, values):
        array[index] = values
        return array

    def evaluate(expression, xp, arrays):
        return eval(expression, dict(xp=xp, assign=assign), {{name: xp.array(x) for name, x in arrays.items()}})

    @pytest.mark.filterwarnings("error")
    @pytest.mark.parametrize("expression", {EXPRESSIONS}, ids=range({len(EXPRESSIONS)}))
    def test_expression(expression):
        random = numpy.random.default_rng(0)
        for _ in range(20):
            shape = random.integers(2, 9, size=2)
            a, b = random.integers(9, size=(2, *shape))
            long = random.integers(9, size=random.integers(600, 2000))
            arrays = dict(a=a, b=b, f=random.normal(size=shape), long=long)
            with numpy.errstate(all="ignore"):
                wanted = evaluate(expression, numpy, arrays)
            with numpy.errstate(all="warn"):
                got = evaluate(expression, cupy, arrays).get()
            require(got.shape == wanted.shape and numpy.allclose(got, wanted, equal_nan=True), expression, got, wanted)
        require(not tally.has_made_up_results(), expression, "has a launch that was not computed")
"""
    )
    assert list(outcomes(project.run(DRY)).values()) == [ONLY] * len(EXPRESSIONS)


def test_what_is_computed_and_what_is_not(project):
    project.write(
        test_it=HEADER
        + """
    def launch(name, length):
        source = f'extern "C" __global__ void {name}(int *out) {{ int values[{length}] = {{1}}; *out = values[0]; }}'
        cupy.RawKernel(source, name)((1,), (1,), (cupy.zeros(1, "i"),))

    def test_steered():
        length = int(cupy.asarray([2, 3]).sum())
        launch(f"length_{length}", length)

    def test_error_after_right_results():
        launch("negative", -int(cupy.asarray([2, 3]).sum()))

    def test_error_after_a_large_array():
        launch("empty", int(cupy.asarray(numpy.ones(2**20 + 1)).sum()))

    def test_users_kernels_with_cupys_names():
        x = cupy.asarray([2, 3])
        fill = cupy.ElementwiseKernel("T x", "T y", "y = x", "cupy_fill")
        negative = cupy._core.create_ufunc("cupy_negative", ["l->l"], "out0 = in0")
        require(fill(x).tolist() == negative(x).tolist() == [0, 0])
        require(tally.read(tally.Counter.COMPUTED) == 0)

    def test_numpy_declines():
        x = cupy.asarray([2, 3])
        require((x ** -x).tolist() == [0, 0])  # NumPy raises for a negative power of an integer
        require(tally.has_made_up_results())

    def test_outside_its_memory():
        x = cupy.lib.stride_tricks.as_strided(cupy.asarray([2, 3]), (2,), (2**30,))
        require((-x).tolist() == [0, 0])

    def test_descending():
        x = cupy.asarray([1, numpy.nan, 2, 1])
        if "descending" in cupy.argsort.__code__.co_varnames:  # since CuPy 14.3
            require(cupy.argsort(x, descending=True).tolist() == [2, 0, 3, 1])
        require(cupy.argsort(x).tolist() == [0, 3, 2, 1])

    def test_only_cupy_warns_and_at_the_caller(recwarn):
        numpy.ComplexWarning = numpy.exceptions.ComplexWarning  # where CuPy 13.6 looks for it
        require(cupy.asarray([1 + 2j]).astype(float).tolist() == [1])
        require([warning.filename for warning in recwarn] == [__file__], recwarn.list)
"""
    )
    result = project.run(DRY)
    found = outcomes(result)
    assert found.pop("test_error_after_right_results") == "failed"
    assert found.pop("test_error_after_a_large_array").startswith("stopped: CompileException")
    assert list(found.values()) == [ONLY] * 6
    assert {"length_5", "cupy_negative__int64_int64"} <= kernels(result)


def test_the_private_names_are_still_cupys(project):
    """A kernel or a function that CuPy has renamed would lose its results in silence."""
    project.write(
        test_it=HEADER
        + """
    import gc
    from pytest_compiletime.compilers.cupy import equivalents, results
    from pytest_compiletime.record.patching import targets

    @pytest.mark.parametrize("kind", equivalents.KERNELS)
    def test_names(kind):
        table, _ = equivalents.KERNELS[kind]
        kernel_type = targets.find(kind)
        found = [each for each in gc.get_objects() if type(each) is kernel_type]
        own = {kernel.name for kernel in found if results._belongs_to_cupy(kernel)}
        optional = {f"cupy_{name}" for name, value in vars(numpy).items() if isinstance(value, numpy.ufunc)}
        assert table.keys() - own - optional == set(), "CuPy no longer has these kernels"

    def test_functions():
        for target in equivalents.FACTORIES | equivalents.FUNCTIONS:
            assert targets.find(target).__code__.co_filename == results.__file__, target
"""
    )
    result = project.run(DRY)
    assert list(outcomes(result).values()) == ["passed"] * 5, result.stdout


def test_cufft_does_nothing(project):
    project.write(
        test_it=HEADER
        + """
    import cupyx.scipy.fft, cupyx.scipy.fftpack
    from cupy.cuda import cufft

    @pytest.mark.parametrize("module", [cupy.fft, cupyx.scipy.fft], ids=["cupy", "cupyx"])
    @pytest.mark.parametrize("name", ["fft", "ifft2", "rfft", "irfft", "rfftn", "irfftn"])
    def test_shape_and_dtype(module, name):
        x = numpy.ones((4, 6), float if name.startswith("r") else complex)
        got, wanted = getattr(module, name)(cupy.asarray(x)), getattr(numpy.fft, name)(x)
        require((got.shape, got.dtype) == (wanted.shape, wanted.dtype))
        require(tally.has_made_up_results())

    def test_plans_are_cached():
        cache = cupy.fft.config.get_plan_cache()
        cache.clear()
        for _ in range(2):
            cupy.fft.fft(cupy.zeros(8, "F"))
        require((cache.get_curr_size(), tally.read(tally.Counter.LAUNCHES)) == (1, 2))
        require("Plan1d" in str(cache))

    def test_given_plan():
        x = cupy.zeros((4, 6), "F")
        with cupyx.scipy.fftpack.get_fft_plan(x) as plan:
            require(cufft.get_current_plan() is plan)
            require(cupy.fft.fftn(x).dtype == "F")
        require(cufft.get_current_plan() is None)

    def test_a_plan_alone_launches_nothing():
        plan = cufft.Plan1d(8, cufft.CUFFT_R2C, 1)
        with pytest.raises(ValueError):
            plan.check_output_array(cupy.zeros(8, "f"), cupy.zeros(8, "F"))

    def test_plan_with_dtypes():
        plan = cufft.XtPlanNd((8,), None, 1, 8, "f", None, 1, 5, "F", 1, "F", order="C", last_axis=-1, last_size=5)
        out = plan.get_output_array(cupy.zeros(8, "f"))
        plan.fft(cupy.zeros(8, "f"), out, cufft.CUFFT_FORWARD)
        require((out.shape, out.dtype) == ((5,), "F"))

    def test_several_devices():
        cufft.Plan1d(8, cufft.CUFFT_C2C, 1, devices=[0, 1])
"""
    )
    found = outcomes(project.run(DRY))
    assert found.pop("test_a_plan_alone_launches_nothing") == "passed"
    assert found.pop("test_several_devices").endswith("does not stand in for cuFFT on several devices")
    assert list(found.values()) == [ONLY] * 15
