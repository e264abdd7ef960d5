// What PyTorch's C++ asks of a CUDA build: a device guard, hooks, allocators and generators, on the stand-in driver.
// `backend.py` builds this against the installed PyTorch. The operations on tensors are in `operations.py`.
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <cstring>

// The stand-in driver's
extern "C" {
int cuMemAlloc_v2(void **pointer, size_t size);
int cuMemAllocHost_v2(void **pointer, size_t size);
int cuMemFree_v2(void *pointer);
int cuMemGetAddressRange_v2(void **start, size_t *size, void *pointer);
int cuPointerGetAttribute(void *value, int attribute, const void *pointer);
int cuCtxSynchronize();
int cuEventElapsedTime_v2(float *milliseconds);
}

using namespace c10;

// The bytes that tensors hold on the device, and the most that they have held.
std::atomic<int64_t> stand_in_allocated_bytes, stand_in_peak_bytes;

namespace {

const Device GPU(kCUDA, 0);
constexpr int MEMORY_TYPE = 2, HOST_MEMORY = 1;
constexpr size_t BLOCK_BYTES = 512; // PyTorch's own allocator rounds sizes up to this

struct DriverAllocator : Allocator {
    void copy_data(void *to, const void *from, size_t size) const override { default_copy_data(to, from, size); }
};

struct GpuAllocator : DriverAllocator {
    DataPtr allocate(size_t size) override {
        void *start = nullptr;
        size = (size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
        TORCH_CHECK_WITH(OutOfMemoryError, size == 0 || cuMemAlloc_v2(&start, size) == 0, "CUDA out of memory.");
        stand_in_peak_bytes = std::max<int64_t>(stand_in_peak_bytes, stand_in_allocated_bytes += size);
        return {start, start, release, GPU};
    }

    static void release(void *start) {
        size_t size = 0;
        cuMemGetAddressRange_v2(nullptr, &size, start);
        stand_in_allocated_bytes -= size;
        cuMemFree_v2(start);
    }
};

struct PinnedAllocator : DriverAllocator {
    DataPtr allocate(size_t size) override {
        void *start = nullptr;
        TORCH_CHECK_WITH(OutOfMemoryError, cuMemAllocHost_v2(&start, size) == 0, "CUDA out of memory.");
        return {start, start, [](void *pointer) { cuMemFree_v2(pointer); }, kCPU};
    }
};

// Tensors may outlive this library's variables, so these are never deleted.
Allocator *const gpu_allocator = new GpuAllocator;
Allocator *const pinned_allocator = new PinnedAllocator;

// As on a GPU, its state is a seed and an offset. An operation seeds the CPU's generator from both.
struct GpuGenerator : GeneratorImpl {
    struct {
        uint64_t seed = default_rng_seed_val, offset = 0;
    } state;

    explicit GpuGenerator(Device device) : GeneratorImpl(device, DispatchKeySet(DispatchKey::CUDA)) {}
    void set_current_seed(uint64_t seed) override { state = {seed, 0}; }
    void set_offset(uint64_t offset) override { state.offset = offset; }
    uint64_t get_offset() const override { return state.offset; }
    uint64_t current_seed() const override { return state.seed; }

    uint64_t seed() override {
        set_current_seed(c10::detail::getNonDeterministicRandom(true));
        return state.seed;
    }

    void set_state(const TensorImpl &bytes) override {
        at::detail::check_rng_state(bytes);
        TORCH_CHECK(bytes.numel() == sizeof(state), "RNG state is wrong size");
        std::memcpy(&state, bytes.data(), sizeof(state));
    }

    intrusive_ptr<TensorImpl> get_state() const override {
        Storage storage(Storage::use_byte_size_t(), sizeof(state), GetCPUAllocator(), true);
        std::memcpy(storage.mutable_data(), &state, sizeof(state));
        auto keys = DispatchKeySet(DispatchKey::CPU);
        auto bytes = make_intrusive<TensorImpl>(std::move(storage), keys, caffe2::TypeMeta::Make<uint8_t>());
        bytes->set_sizes_contiguous({sizeof(state)});
        return bytes;
    }

    GeneratorImpl *clone_impl() const override {
        auto copy = new GpuGenerator(device());
        copy->state = state;
        return copy;
    }
};

void check_index(DeviceIndex index) { TORCH_CHECK(index <= 0, "CUDA error: invalid device ordinal"); }
void wait() { TORCH_CHECK(cuCtxSynchronize() == 0, "the test has reached a limit of the dry run"); }
Stream stream_of(StreamId id) { return Stream(Stream::UNSAFE, GPU, id); }

// Some releases lack a few of these methods, so none is marked `override`.
struct Guard : impl::DeviceGuardImplInterface {
    static inline thread_local StreamId current_stream = 0;
    static inline std::atomic<StreamId> last_stream = 0;

    DeviceType type() const { return kCUDA; }
    DeviceIndex deviceCount() const noexcept { return 1; }
    Device getDevice() const { return GPU; }
    void setDevice(Device device) const { check_index(device.index()); }
    void uncheckedSetDevice(Device) const noexcept {}
    Device exchangeDevice(Device device) const { setDevice(device); return GPU; }
    void synchronizeDevice(const DeviceIndex) const { wait(); }

    Stream getStream(Device) const { return stream_of(current_stream); }
    Stream getDefaultStream(Device) const { return stream_of(0); }
    Stream getNewStream(Device, int) const { return stream_of(++last_stream); }
    Stream getStreamFromGlobalPool(Device, bool) const { return stream_of(++last_stream); }
    Stream exchangeStream(Stream next) const { return stream_of(std::exchange(current_stream, next.id())); }
    void *getStreamNativeHandle(const Stream stream) const { return reinterpret_cast<void *>(stream.id()); }
    bool queryStream(const Stream &) const { wait(); return true; }
    void synchronizeStream(const Stream &) const { wait(); }

    void record(void **event, const Stream &, const DeviceIndex, const EventFlag) const { *event = event; }
    void block(void *, const Stream &) const {}
    bool queryEvent(void *) const { wait(); return true; }
    void synchronizeEvent(void *) const { wait(); }

    double elapsedTime(void *, void *, const DeviceIndex) const {
        float milliseconds;
        cuEventElapsedTime_v2(&milliseconds);
        return milliseconds;
    }
};

struct Hooks : at::CUDAHooksInterface {
    void init() const {}
    bool isBuilt() const { return true; }
    bool isAvailable() const { return true; }
    bool hasCUDA() const { return true; }
    bool hasPrimaryContext(DeviceIndex) const { return true; }
    int getNumGPUs() const { return 1; }
    DeviceIndex deviceCount() const { return 1; }
    DeviceIndex current_device() const { return 0; }
    DeviceIndex getCurrentDevice() const { return 0; }
    Device getDeviceFromPtr(void *) const { return GPU; }
    void deviceSynchronize(DeviceIndex) const { wait(); }
    std::string showConfig() const { return ""; }
    Allocator *getCUDADeviceAllocator() const { return gpu_allocator; }
    Allocator *getPinnedMemoryAllocator() const { return pinned_allocator; }

    at::Generator getNewGenerator(DeviceIndex index) const {
        return at::make_generator<GpuGenerator>(Device(kCUDA, index));
    }

    bool isPinnedPtr(const void *pointer) const {
        int type = 0;
        return cuPointerGetAttribute(&type, MEMORY_TYPE, pointer) == 0 && type == HOST_MEMORY;
    }
};
static_assert(sizeof(Hooks) == sizeof(at::CUDAHooksInterface), "it is built in the place of PyTorch's own");

} // namespace

extern "C" {

void stand_in_install() {
    impl::device_guard_impl_registry[static_cast<size_t>(kCUDA)] = new Guard;
    SetAllocator(kCUDA, gpu_allocator, UINT8_MAX);
    // PyTorch keeps the first hooks that it has made, and has no way to set others.
    new (const_cast<at::CUDAHooksInterface *>(&at::detail::getCUDAHooks())) Hooks;
}

// Turn a new tensor of the meta device into one on the GPU, full of zeros. Return false if it does not fit.
bool stand_in_place_on_gpu(TensorImpl *tensor) try {
    Storage storage(Storage::use_byte_size_t(), tensor->storage().nbytes(), gpu_allocator, true);
    tensor->_change_backend_component_keys(GPU);
    tensor->set_storage_keep_dtype(std::move(storage));
    return true;
} catch (const OutOfMemoryError &) {
    return false;
}

// Turn a new tensor of the CPU into a view of a GPU tensor's memory. It does not keep that memory alive.
void stand_in_view_from_cpu(TensorImpl *view, TensorImpl *tensor) {
    const Storage &memory = tensor->storage();
    DataPtr pointer(const_cast<void *>(memory.data()), kCPU);
    view->set_storage_keep_dtype(Storage({}, memory.nbytes(), std::move(pointer), GetCPUAllocator(), true));
    view->set_sizes_and_strides(tensor->sizes(), tensor->strides(), tensor->storage_offset());
    view->_set_conj(tensor->is_conj());
    view->_set_neg(tensor->is_neg());
}

// Give a storage on the GPU another size. Return false if that does not fit.
bool stand_in_resize(StorageImpl *storage, size_t size) try {
    DataPtr memory = gpu_allocator->allocate(size);
    size_t kept = std::min(size, storage->nbytes());
    if (kept > 0) std::memcpy(memory.get(), storage->data(), kept);
    storage->set_data_ptr_noswap(std::move(memory));
    storage->set_nbytes(size);
    return true;
} catch (const OutOfMemoryError &) {
    return false;
}

// A CUDA build's function, which cuda.core calls for each tensor that numba-cuda is given.
int32_t aoti_torch_get_current_cuda_stream(int32_t, void **stream) {
    *stream = reinterpret_cast<void *>(Guard::current_stream);
    return 0;
}

// Have a tensor of no dimensions promote types as a Python number does.
void stand_in_mark_as_number(TensorImpl *tensor) { tensor->set_wrapped_number(true); }
}
