def kernels(cubin: bytes | bytearray | memoryview, /) -> list[tuple[str, int, int, int, int]]:
    """Return each kernel's symbol, its registers, and its bytes of stack, shared memory and code. PTX has none."""
