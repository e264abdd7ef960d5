"""Times a step of reference code on the stand-in GPU against the same step on the CPU, in one dry run.

python benchmarks/dry_run_tensors.py    # needs PyTorch
"""

import subprocess
import sys
import tempfile
import timeit

WIDTHS = (16, 256, 2048)


def seconds_for_a_step(device, width):
    import torch

    layers = torch.nn.Sequential(torch.nn.Linear(width, width), torch.nn.GELU(), torch.nn.LayerNorm(width)).to(device)
    x = torch.ones(width, width, device=device)
    return min(timeit.repeat(lambda: layers(x).sum().backward(), number=1, repeat=5))


def test_ratios():
    for width in WIDTHS:
        ratio = seconds_for_a_step("cuda", width) / seconds_for_a_step("cpu", width)
        print(f"\n{width} x {width}: the stand-in takes {ratio:.2f}x the CPU's time", end="")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-qs", "--no-summary", "--compile-timing-dry-run", f"--compile-timing-db={folder}/runs.db"]
        sys.exit(subprocess.call([sys.executable, "-m", "pytest", __file__, *flags]))
