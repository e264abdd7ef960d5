"""What the stand-in device says of itself. It depends on the architecture alone, so it is the same on every machine.

The figures are those that a real H100 gave, but for the limits that follow from the architecture.
"""

from __future__ import annotations

from pytest_compiletime.model.arch import Arch

DRIVER_VERSION = 13090  # a driver serves every older toolkit
ELAPSED_MILLISECONDS = 1.0  # between any two events. Zero would make a test divide by it.

_KB = 1024
_H100 = (9, 0)
# By compute capability: a multiprocessor's shared memory in KB, its threads and its blocks. They are from
# arch_traits.h in NVIDIA's CCCL. Any other is taken to be like the nearest older one.
_MULTIPROCESSORS = {
    (0, 0): (96, 2048, 32),
    (7, 5): (64, 1024, 16),
    (8, 0): (164, 2048, 32),
    (8, 6): (100, 1536, 16),
    (8, 7): (164, 1536, 16),
    (8, 8): (100, 1536, 16),
    (8, 9): (100, 1536, 24),
    (9, 0): (228, 2048, 32),
    (10, 7): (228, 1024, 16),
    (11, 0): (228, 1536, 24),
    (12, 0): (100, 1536, 24),
}
# The limits on each axis, by CuPy's name and then by the driver's number.
SIZES = {
    "maxThreadsDim": {2: 1024, 3: 1024, 4: 64},
    "maxGridSize": {5: 2**31 - 1, 6: 65535, 7: 65535},
    "maxTexture2D": {22: 131072, 23: 65536},
    "maxTexture3D": {24: 16384, 25: 16384, 26: 16384},
    "maxTexture2DLayered": {27: 32768, 28: 32768, 29: 2048},
    "maxTexture1DLayered": {42: 32768, 43: 2048},
    "maxTexture2DGather": {45: 32768, 46: 32768},
    "maxTexture3DAlt": {47: 8192, 48: 8192, 49: 32768},
    "maxTextureCubemapLayered": {53: 32768, 54: 2046},
    "maxSurface2D": {56: 131072, 57: 65536},
    "maxSurface3D": {58: 16384, 59: 16384, 60: 16384},
    "maxSurface1DLayered": {61: 32768, 62: 2048},
    "maxSurface2DLayered": {63: 32768, 64: 32768, 65: 2048},
    "maxSurfaceCubemapLayered": {67: 32768, 68: 2046},
    "maxTexture2DLinear": {70: 131072, 71: 65000, 72: 2097120},
    "maxTexture2DMipmap": {73: 32768, 74: 32768},
}


def name(arch: Arch) -> str:
    """Return the device's name. Only for an H100 do we know all the answers of a real one."""
    return "NVIDIA H100 80GB HBM3" if (arch.major, arch.minor) == _H100 else "Stand-in GPU"


def memory_bytes(arch: Arch) -> int:
    """Return the size of the device's memory."""
    return 85_017_493_504 if (arch.major, arch.minor) == _H100 else 80 * 2**30


def properties(arch: Arch) -> dict[str, int]:
    """Return those of CuPy's device properties that are one number, by name."""
    return {key: value for key, (_, value) in _numbered_properties(arch).items()}


def attributes(arch: Arch) -> dict[int, int]:
    """Return the driver's attributes by number. Any other is 0."""
    found = dict(_numbered_properties(arch).values()) | _driver_attributes(arch)
    for sizes in SIZES.values():
        found |= sizes
    return found


def _numbered_properties(arch: Arch) -> dict[str, tuple[int, int]]:
    nearest = max(capability for capability in _MULTIPROCESSORS if capability <= (arch.major, arch.minor))
    shared_kb, threads, blocks = _MULTIPROCESSORS[nearest]
    reserved_kb = 1 if arch.major >= 8 else 0
    return {
        "maxThreadsPerBlock": (1, 1024),
        "sharedMemPerBlock": (8, 48 * _KB),
        "totalConstMem": (9, 64 * _KB),
        "warpSize": (10, 32),
        "regsPerBlock": (12, 65536),
        "clockRate": (13, 1_980_000),
        "textureAlignment": (14, 512),
        "deviceOverlap": (15, 1),
        "multiProcessorCount": (16, 132),
        "kernelExecTimeoutEnabled": (17, 0),
        "integrated": (18, 0),
        "canMapHostMemory": (19, 1),
        "computeMode": (20, 0),
        "maxTexture1D": (21, 131072),
        "surfaceAlignment": (30, 512),
        "concurrentKernels": (31, 1),
        "ECCEnabled": (32, 1),
        "pciBusID": (33, 0),
        "pciDeviceID": (34, 0),
        "tccDriver": (35, 0),
        "memoryClockRate": (36, 2_619_000),
        "memoryBusWidth": (37, 5120),
        "l2CacheSize": (38, 50 * _KB * _KB),
        "maxThreadsPerMultiProcessor": (39, threads),
        "asyncEngineCount": (40, 3),
        "unifiedAddressing": (41, 1),
        "pciDomainID": (50, 0),
        "texturePitchAlignment": (51, 32),
        "maxTextureCubemap": (52, 32768),
        "maxSurface1D": (55, 32768),
        "maxSurfaceCubemap": (66, 32768),
        "maxTexture1DLinear": (69, 268_435_456),
        "major": (75, arch.major),
        "minor": (76, arch.minor),
        "maxTexture1DMipmap": (77, 32768),
        "streamPrioritiesSupported": (78, 1),
        "globalL1CacheSupported": (79, 1),
        "localL1CacheSupported": (80, 1),
        "sharedMemPerMultiprocessor": (81, shared_kb * _KB),
        "regsPerMultiprocessor": (82, 65536),
        "managedMemory": (83, 1),
        "isMultiGpuBoard": (84, 0),
        "multiGpuBoardGroupID": (85, 0),
        "hostNativeAtomicSupported": (86, 0),
        "singleToDoublePrecisionPerfRatio": (87, 2),
        "pageableMemoryAccess": (88, 0),
        "concurrentManagedAccess": (89, 1),
        "computePreemptionSupported": (90, 1),
        "canUseHostPointerForRegisteredMem": (91, 1),
        "cooperativeLaunch": (95, 1),
        "sharedMemPerBlockOptin": (97, (shared_kb - reserved_kb) * _KB),
        "pageableMemoryAccessUsesHostPageTables": (100, 0),
        "directManagedMemAccessFromHost": (101, 0),
        "maxBlocksPerMultiProcessor": (106, blocks),
        "persistingL2CacheMaxSize": (108, 32_768_000),
        "accessPolicyMaxWindowSize": (109, 134_217_728),
        "reservedSharedMemPerBlock": (111, reserved_kb * _KB),
    }


def _driver_attributes(arch: Arch) -> dict[int, int]:
    """Return the attributes that CuPy has no property for."""
    since_hopper = int(arch.major >= 9)
    return {
        11: 2**31 - 1,  # MAX_PITCH
        44: 1,  # CAN_TEX2D_GATHER
        96: 1,  # COOPERATIVE_MULTI_DEVICE_LAUNCH
        99: 1,  # HOST_REGISTER_SUPPORTED
        102: 1,  # VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED
        103: 1,  # HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED
        107: 1,  # GENERIC_COMPRESSION_SUPPORTED
        110: 1,  # GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED
        112: 1,  # SPARSE_CUDA_ARRAY_SUPPORTED
        113: 1,  # READ_ONLY_HOST_REGISTER_SUPPORTED
        114: 1,  # TIMELINE_SEMAPHORE_INTEROP_SUPPORTED
        115: 1,  # MEMORY_POOLS_SUPPORTED
        116: 1,  # GPU_DIRECT_RDMA_SUPPORTED
        117: 1,  # GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS
        118: 100,  # GPU_DIRECT_RDMA_WRITES_ORDERING
        119: 9,  # MEMPOOL_SUPPORTED_HANDLE_TYPES
        120: since_hopper,  # CLUSTER_LAUNCH
        121: 1,  # DEFERRED_MAPPING_CUDA_ARRAY_SUPPORTED
        122: 1,  # CAN_USE_64_BIT_STREAM_MEM_OPS
        123: 1,  # CAN_USE_STREAM_WAIT_VALUE_NOR
        124: 1,  # DMA_BUF_SUPPORTED
        125: 1,  # IPC_EVENT_SUPPORTED
        126: 4 if since_hopper else 1,  # MEM_SYNC_DOMAIN_COUNT
        127: since_hopper,  # TENSOR_MAP_ACCESS_SUPPORTED
        128: 1,  # HANDLE_TYPE_FABRIC_SUPPORTED
        129: since_hopper,  # UNIFIED_FUNCTION_POINTERS
        131: -1,  # NUMA_ID
        141: 1,  # HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
        142: 1,  # HOST_NUMA_MEMORY_POOLS_SUPPORTED
        144: 1,  # HOST_MEMORY_POOLS_SUPPORTED
        145: 1,  # HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
    }
