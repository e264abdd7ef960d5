"""Sets the gate against the true cost of edits to suites on real libraries. Exits 1 when a target is missed.

python benchmarks/real_edits.py jax      # needs jax, diffrax, equinox, flax and optax
python benchmarks/real_edits.py torch    # needs torch, transformers and a C++ compiler
python benchmarks/real_edits.py jax --unchanged 50 --jobs 2 --load 0

The truth is the CPU time of the edited test without the plugin, with all threads and subprocesses. Each reading is from
a new process that has compiled something else first, and the edits and the original take turns. With --unchanged, it
gates the unedited suite in shuffled orders instead, every second time with -n 2.
"""

import argparse
import importlib
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import harness

ROUNDS = 3
RUNS_A_BASELINE = 10
MUST_FAIL, SHOULD_FAIL, MUST_PASS = 0.5, 0.2, 0.05
WITHIN_FACTOR = 1.5
MOST_REMEASURED = 0.2


class Suite(NamedTuple):
    file: str
    imports: tuple[str, ...]
    warm_up: str
    edits: dict[str, tuple[str, dict[str, str]]]  # by name: the test that it changes, and its replacements

    def source(self, replacements=()):
        text = (harness.HERE / "suites" / self.file).read_text()
        for old, new in dict(replacements).items():
            assert text.count(old) == 1, old
            text = text.replace(old, new)
        return text


ADAPTIVE = {"diffrax.ConstantStepSize()": "diffrax.PIDController(1e-3, 1e-6)"}
SLOPE = "jax.jit(jax.grad(lambda y0, rate: simulate(y0, rate).sum()))(Y0"
JAX_EDITS = {
    "another constant": ("simulate", {"8 / 3": "2.7"}),
    "another solver of the same order": ("simulate", {"Heun": "Midpoint"}),
    "a solver of order 5": ("simulate", {"Heun": "Tsit5"}),
    "adaptive steps": ("simulate", ADAPTIVE),
    "saving at five times": ("simulate", {"SaveAt(t1=True)": "SaveAt(ts=np.linspace(0, 0.09, 5))"}),
    "an implicit solver": ("simulate", ADAPTIVE | {"Heun": "Kvaerno3"}),
    "the gradient of a solution": ("simulate", ADAPTIVE | {"isfinite(simulate(Y0": f"isfinite({SLOPE}"}),
    "another learning rate": ("train", {"adam(1e-3)": "adam(3e-4)"}),
    "a wider layer": ("train", {"Dense(32)": "Dense(48)"}),
    "a fourth block": ("train", {"range(3)": "range(4)"}),
    "twelve blocks": ("train", {"range(3)": "range(12)"}),
    "clipped gradients": ("train", {"optax.adam(1e-3)": "optax.chain(optax.clip_by_global_norm(1), optax.adam(1e-3))"}),
    "the optimiser lamb": ("train", {"optax.adam": "optax.lamb"}),
    "a scan unrolled 4 times": ("recur", {"hidden_size), xs)": "hidden_size), xs, unroll=4)"}),
    "a scan unrolled fully": ("recur", {"hidden_size), xs)": "hidden_size), xs, unroll=True)"}),
}
POOL = "return hidden.mean(1)"
LLAMA_LAYER, BERT_LAYER = "num_hidden_layers=1, use", "num_hidden_layers=1))"
DYNAMIC_BERT = {"compile(embed)": "compile(embed, dynamic=True)"}
TORCH_EDITS = {
    "a sum for a mean": ("bert", {POOL: "return hidden.sum(1) / 8"}),
    "a larger table of positions": ("bert", {BERT_LAYER: "num_hidden_layers=1, max_position_embeddings=600))"}),
    "another epsilon": ("llama", {LLAMA_LAYER: "num_hidden_layers=1, rms_norm_eps=1e-5, use"}),
    "another activation": ("bert", {BERT_LAYER: "num_hidden_layers=1, hidden_act='silu'))"}),
    "pooling by attention": ("bert", {POOL: "return ((hidden @ hidden.mT).softmax(-1) @ hidden).amax(1)"}),
    "pooling in a Python loop": (
        "bert",
        {POOL: "return sum(hidden[:, : n + 1].std(-1).mean() * hidden[:, n] for n in range(8))"},
    ),
    "eager attention": ("llama", {LLAMA_LAYER: "num_hidden_layers=1, attn_implementation='eager', use"}),
    "a cache of keys": ("llama", {"use_cache=False": "use_cache=True"}),
    "2 layers of Llama": ("llama", {LLAMA_LAYER: "num_hidden_layers=2, use"}),
    "6 layers of Llama": ("llama", {LLAMA_LAYER: "num_hidden_layers=6, use"}),
    "2 layers of BERT": ("bert", {BERT_LAYER: "num_hidden_layers=2))"}),
    "8 layers of BERT": ("bert", {BERT_LAYER: "num_hidden_layers=8))"}),
    "BERT with gradients": ("bert", {"@torch.no_grad()\ndef test_bert": "def test_bert"}),
    "BERT with dynamic shapes": ("bert", DYNAMIC_BERT),
    "16 such layers": ("bert", DYNAMIC_BERT | {BERT_LAYER: "num_hidden_layers=16))"}),
}
SUITES = {
    "jax": Suite("test_on_diffrax.py", ("diffrax", "flax.linen", "optax"), "eager", JAX_EDITS),
    "torch": Suite("test_on_transformers.py", ("transformers.models.llama",), "small", TORCH_EDITS),
}


def cpu_seconds():
    return sum(os.times()[:4])


def run_test(source, test):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
        names = {"__name__": __name__}
        exec(source, names)
        began = cpu_seconds()
        names[f"test_{test}"]()
        return cpu_seconds() - began


def in_new_process(suite, source, test):
    """Return the CPU time of one test. JAX cannot be forked once it has compiled, so its warm-up comes afterwards."""
    reader, writer = os.pipe()
    if os.fork() == 0:
        try:
            if "jax" in sys.modules:
                run_test(source, suite.warm_up)
            os.write(writer, str(run_test(source, test)).encode())
        finally:
            os._exit(0)
    os.close(writer)
    os.wait()
    with open(reader) as answer:
        return float(answer.read())


def true_seconds(suite):
    """Return the median CPU time of each edit's test, and under each test's name that of the original."""
    for module in suite.imports:
        importlib.import_module(module)
    if "jax" not in sys.modules:
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # a pool's threads would be missing after a fork
        run_test(suite.source(), suite.warm_up)
    readings = defaultdict(list)
    for _ in range(ROUNDS):
        for position, (name, (test, replacements)) in enumerate(suite.edits.items()):
            if position % 4 == 0 or test not in readings:
                readings[test].append(in_new_process(suite, suite.source(), test))
            readings[name].append(in_new_process(suite, suite.source(replacements), test))
    return {name: statistics.median(values) for name, values in readings.items()}


def gated(scratch, suite, name, *args, replacements=(), **env):
    folder = harness.new_project(scratch / name.replace(" ", "-"), {suite.file: suite.source(replacements)})
    return harness.gated(folder, "-Wignore", "--compile-timing-explain=0", *args, **env)


def measure_edits(scratch, pool, suite):
    def gate(name, test, option, replacements=()):
        flags = "-k", f"test_{suite.warm_up} or test_{test}", f"--compile-timing-{option}={scratch / test}.json"
        return gated(scratch, suite, name, *flags, replacements=replacements)

    list(pool.map(lambda test: gate(test, test, "save"), {test for test, _ in suite.edits.values()}))
    reports = list(
        pool.map(lambda name: gate(name, suite.edits[name][0], "baseline", suite.edits[name][1]), suite.edits)
    )
    truth = true_seconds(suite)

    rows = []
    print(f"{'edit':34}{'truth':>7}{'added':>9}{'estimate':>10}  verdict")
    for (name, (test, _)), report in zip(suite.edits.items(), reports, strict=True):
        added = truth[name] - truth[test]
        change, estimate = added / truth[test], report["net_seconds"]
        counted = any(each["basis"] != "time" for each in harness.regressions(report))
        print(
            f"{name:34}{change:+7.0%}{added:8.2f}s{estimate:9.2f}s  {report['verdict']} {harness.remeasuring(report)}"
        )
        rows.append(
            (change, counted, report["failed"], 1 / WITHIN_FACTOR <= estimate / (added or 1e-9) <= WITHIN_FACTOR)
        )

    large = [counted for change, counted, _, _ in rows if change > MUST_FAIL]
    medium = [counted for change, counted, _, _ in rows if SHOULD_FAIL < change <= MUST_FAIL]
    small = [failed for change, _, failed, _ in rows if change < MUST_PASS]
    close = [is_close for change, _, _, is_close in rows if change > SHOULD_FAIL]
    return [
        harness.verdict_line(all(large), f"{sum(large)} of {len(large)} over +50% fail by counting"),
        harness.verdict_line(2 * sum(medium) >= len(medium), f"so do {sum(medium)} of {len(medium)} from +20% on"),
        harness.verdict_line(not any(small), f"{sum(small)} of {len(small)} under +5% fail"),
        harness.verdict_line(sum(close) >= 0.9 * len(close), f"{sum(close)} of {len(close)} estimates are within 1.5x"),
    ]


def measure_unchanged(scratch, pool, suite, runs):
    def baseline(number):
        return scratch / f"base{number // RUNS_A_BASELINE}.json"

    def save(number):
        gated(scratch, suite, f"base{number}", f"--compile-timing-save={baseline(number)}")

    def gate(number):
        workers = ["-pxdist", "-n2"] if number % 2 else []
        flags = f"--compile-timing-baseline={baseline(number)}", "-pshuffle", *workers
        report = gated(scratch, suite, f"run{number}", *flags, PYTHONHASHSEED=str(number), SHUFFLE_SEED=str(number))
        if report["failed"] or harness.remeasuring(report):
            print(report["output"], flush=True)
        return report["verdict"] == "pass", bool(harness.remeasuring(report))

    list(pool.map(save, range(0, runs, RUNS_A_BASELINE)))
    passed, again = map(sum, zip(*pool.map(gate, range(runs)), strict=True))
    return [
        harness.verdict_line(passed == runs, f"{passed} of {runs} unchanged runs pass"),
        harness.verdict_line(again <= MOST_REMEASURED * runs, f"{again} needed a fresh run"),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("compiler", choices=SUITES)
    parser.add_argument("--unchanged", type=int, metavar="RUNS", help="gate the unedited suite this often")
    harness.add_options(parser)
    parser.set_defaults(load=0)
    options = parser.parse_args()
    suite = SUITES[options.compiler]
    os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "1")  # the probes would take longer than the tests
    with harness.loaded_scratch(options) as scratch, ThreadPoolExecutor(options.jobs) as pool:
        if options.unchanged:
            return int(not all(measure_unchanged(scratch, pool, suite, options.unchanged)))
        return int(not all(measure_edits(scratch, pool, suite)))


if __name__ == "__main__":
    sys.exit(main())
