"""numba on the CPU, and the pipeline that numba-cuda and numba-cuda-mlir each carry a copy of."""
