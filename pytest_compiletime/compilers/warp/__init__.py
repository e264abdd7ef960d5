"""NVIDIA Warp: its adapter, and what it needs to build CUDA code with no GPU."""
