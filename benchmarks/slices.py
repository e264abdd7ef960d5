"""Small parts of real suites. Each takes a few seconds to compile, so that hundreds of runs are affordable."""

import itertools
from dataclasses import dataclass


@dataclass(frozen=True)
class Slice:
    """The tests in `modules` that match any of `keywords`. Each keyword alone selects something that compiles."""

    suite: str
    modules: tuple[str, ...]
    keywords: tuple[str, ...]

    def arguments(self, without=None):
        """Return pytest's arguments, optionally with one keyword left out."""
        expression = " or ".join(keyword for keyword in self.keywords if keyword != without)
        modules = ["--pyargs", *self.modules] if self.modules else []
        return [*modules, "-k", expression]


def slicer(suite, pattern):
    """Return a function that makes a slice of `suite` from the short names of modules, and keywords."""

    def make(names, *keywords):
        return Slice(suite, tuple(pattern.format(name) for name in names.split()), keywords)

    return make


def each(test, *cases):
    """Return a keyword for each of these cases of a parametrized test."""
    return [f"({test} and {case})" for case in cases]


sparse = slicer("sparse", "sparse.numba_backend.tests.test_{}")
numbagg = slicer("numbagg", "numbagg.test.test_{}")
quantecon = slicer("quantecon", "quantecon.{}")
interpolation = slicer("interpolation", "interpolation.{}")

# Several times as large as the others. A gate that trusts time fails on it when it is saved quiet and gated busy.
LARGE = sparse("compressed_2d coo_numba", "(f8 and not scipy)", "test_coo_numba")

PUBLISHED = [
    numbagg("moving", *each("test_move_pandas_comp", "move_corr", "move_cov", "move_mean")),
    quantecon("optimize.tests.test_root_finding", "newton", "halley", "secant"),
    interpolation("multilinear.tests.test_multilinear", "test_barycentric_indexes", "test_mlinterp"),
    sparse("compressed_2d coo_numba", "(test_repr and f8)", "test_coo_numba"),
    numbagg("funcs", *each("test_aggregation_comparison", "allnan", "anynan", "nancount", "nansum")),
    quantecon("optimize.tests.test_scalar_max", "test_f", "test_g", "test_invalid_a"),
    interpolation("splines.tests.test_fortran_order", "test_eval_with_fortran", "test_guvectorize"),
    sparse("array_function", *each("test_unary", "mean", "std")),
    numbagg("moving_exp", *each("test_move_exp_comp", "nancorr", "nancount", "nanmean")),
    quantecon("markov.tests.test_gth_solve markov.tests.test_utilities", "test_stoch_matrix", "test_sa_indices"),
    interpolation(
        "splines.tests.test_hermite_splines multilinear.tests.test_multilinear", "test_hermite", "test_barycentric"
    ),
    sparse("io", *each("test_save_load_npz_formats", "coo-True", "gcxs-True")),
    numbagg("funcs", *each("test_aggregation_comparison", "nanargmax", "nanmax", "nanmean", "nanstd")),
    quantecon("random.tests.test_utilities optimize.tests.test_pivoting", "TestDraw", "draw_jitted", "TestPivoting"),
    interpolation("splines.tests.test_hermite_splines multilinear.tests.test_multilinear", "hermite", "mlinterp"),
    sparse("dok", "test_random_shape_nnz", "test_convert_to_coo"),
    numbagg("moving funcs", *each("test_move_pandas_comp", "move_std", "move_sum", "move_var"), "test_fill_pandas"),
    numbagg("moving_exp", *each("test_move_exp_comp", "nancov", "nanstd", "nansum", "nanvar")),
    quantecon("optimize.tests.test_root_finding markov.tests.test_estimate", "bisect", "brentq", "integer_state"),
]

SAMPLE_MODULES = ("stencil", "nbody", "scene", "matmul", "histogram", "reduction")
SAMPLE = [Slice("sample", (), keywords) for keywords in itertools.combinations(SAMPLE_MODULES, 3)]


def in_turn():
    """Yield slices without end, from a published suite and from the sample project alternately."""
    for published, sample in itertools.cycle(zip([LARGE, *PUBLISHED], SAMPLE, strict=True)):
        yield published
        yield sample
