"""What the stand-in device says of itself. It depends on the architecture alone, so it is the same on every machine."""

from __future__ import annotations

from pytest_compiletime.model.arch import Arch

NAME = "Stand-in GPU"
DRIVER_VERSION = 13090  # a driver serves every older toolkit
MEMORY_BYTES = 80 * 2**30
ELAPSED_MILLISECONDS = 1.0  # between any two events. Zero would make a test divide by it.

_KB = 1024
# By compute capability: a multiprocessor's shared memory in KB, and its threads. They are from the table of technical
# specifications in NVIDIA's CUDA C++ Programming Guide. Any other is taken to be like the nearest older one.
_MULTIPROCESSORS = {
    (0, 0): (96, 2048),
    (7, 5): (64, 1024),
    (8, 0): (164, 2048),
    (8, 6): (100, 1536),
    (8, 7): (164, 1536),
    (8, 9): (100, 1536),
    (9, 0): (228, 2048),
    (11, 0): (228, 1536),
    (12, 0): (100, 1536),
}


def attributes(arch: Arch) -> dict[str, tuple[int, int]]:
    """Return the number and the value of each attribute that is not 0, by its name among CuPy's device properties."""
    nearest = max(capability for capability in _MULTIPROCESSORS if capability <= (arch.major, arch.minor))
    shared_kb, threads = _MULTIPROCESSORS[nearest]
    reserved_kb = 1 if arch.major >= 8 else 0
    return {
        "maxThreadsPerBlock": (1, 1024),
        "maxBlockDimX": (2, 1024),
        "maxBlockDimY": (3, 1024),
        "maxBlockDimZ": (4, 64),
        "maxGridDimX": (5, 2**31 - 1),
        "maxGridDimY": (6, 65535),
        "maxGridDimZ": (7, 65535),
        "sharedMemPerBlock": (8, 48 * _KB),
        "totalConstMem": (9, 64 * _KB),
        "warpSize": (10, 32),
        "memPitch": (11, 2**31 - 1),
        "regsPerBlock": (12, 65536),
        "clockRate": (13, 1_980_000),
        "textureAlignment": (14, 512),
        "deviceOverlap": (15, 1),
        "multiProcessorCount": (16, 132),
        "canMapHostMemory": (19, 1),
        "concurrentKernels": (31, 1),
        "memoryClockRate": (36, 2_619_000),
        "memoryBusWidth": (37, 5120),
        "l2CacheSize": (38, 50 * _KB * _KB),
        "maxThreadsPerMultiProcessor": (39, threads),
        "asyncEngineCount": (40, 3),
        "unifiedAddressing": (41, 1),
        "major": (75, arch.major),
        "minor": (76, arch.minor),
        "streamPrioritiesSupported": (78, 1),
        "sharedMemPerMultiprocessor": (81, shared_kb * _KB),
        "regsPerMultiprocessor": (82, 65536),
        "managedMemory": (83, 1),
        "singleToDoublePrecisionPerfRatio": (87, 2),
        "concurrentManagedAccess": (89, 1),
        "computePreemptionSupported": (90, 1),
        "canUseHostPointerForRegisteredMem": (91, 1),
        "cooperativeLaunch": (95, 1),
        "sharedMemPerBlockOptin": (97, (shared_kb - reserved_kb) * _KB),
        "hostRegisterSupported": (99, 1),
        "maxBlocksPerMultiProcessor": (106, 32 if threads == 2048 else 16),
        "reservedSharedMemPerBlock": (111, reserved_kb * _KB),
        "clusterLaunch": (120, int(arch.major >= 9)),
    }


def properties(arch: Arch) -> dict[str, int]:
    """Return the values of the attributes by name."""
    return {name: value for name, (_, value) in attributes(arch).items()}
