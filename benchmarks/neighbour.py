"""Compiles with numba in a loop, as another job on a shared runner would. It ends when its parent does."""

import os

import numba
import numpy as np

SOURCE = """
def kernel(x):
    total = np.sum(x * {size} + np.sqrt(x))
    for i in range(len(x) - {size}):
        total += {terms}
    return total
"""
LARGEST = 12


def compile_kernel(size):
    terms = " + ".join(f"x[i + {offset}] * x[i]" for offset in range(size))
    namespace = {"np": np}
    exec(SOURCE.format(size=size, terms=terms), namespace)
    numba.njit("f8(f8[:])")(namespace["kernel"])


def main():
    parent = os.getppid()
    print("ready", flush=True)
    size = 0
    while os.getppid() == parent:
        size = size % LARGEST + 1
        compile_kernel(size)


if __name__ == "__main__":
    main()
