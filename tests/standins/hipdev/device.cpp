// Registers the device, with its streams and events.
#include "hipdev.h"

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

namespace hipdev {
namespace {

thread_local hipStream_t current;

c10::Stream stream_of(hipStream_t handle) {
    return c10::Stream(c10::Stream::UNSAFE, DEVICE, reinterpret_cast<c10::StreamId>(handle));
}

bool is_ready(hipError_t status) {
    if (status == hipErrorNotReady)
        (void)hipGetLastError();
    else
        check(status);
    return status == hipSuccess;
}

struct Guard final : c10::impl::DeviceGuardImplInterface {
    c10::DeviceType type() const override {
        return DEVICE.type();
    }

    c10::DeviceIndex deviceCount() const noexcept override {
        return 1;
    }

    c10::Device getDevice() const override {
        return DEVICE;
    }

    void setDevice(c10::Device device) const override {
        TORCH_CHECK(device.index() <= 0, "hipdev has one device");
    }

    void uncheckedSetDevice(c10::Device) const noexcept override {}

    c10::Device exchangeDevice(c10::Device device) const override {
        setDevice(device);
        return DEVICE;
    }

    void synchronizeDevice(c10::DeviceIndex) const override {
        check(hipDeviceSynchronize());
    }

    c10::Stream getStream(c10::Device) const override {
        return stream_of(current);
    }

    c10::Stream getDefaultStream(c10::Device) const override {
        return stream_of(nullptr);
    }

    c10::Stream getNewStream(c10::Device, int priority) const override {
        hipStream_t handle;
        check(hipStreamCreateWithPriority(&handle, hipStreamNonBlocking, priority));
        return stream_of(handle);
    }

    c10::Stream exchangeStream(c10::Stream stream) const override {
        return stream_of(std::exchange(current, handle_of(stream)));
    }

    bool queryStream(const c10::Stream &stream) const override {
        return is_ready(hipStreamQuery(handle_of(stream)));
    }

    void synchronizeStream(const c10::Stream &stream) const override {
        check(hipStreamSynchronize(handle_of(stream)));
    }

    void recordDataPtrOnStream(const c10::DataPtr &data, const c10::Stream &stream) const override {
        allocator()->recordStream(data, stream);
    }

    void record(void **event, const c10::Stream &stream, c10::DeviceIndex, c10::EventFlag flag) const override {
        unsigned flags = flag == c10::EventFlag::PYTORCH_DEFAULT ? hipEventDisableTiming : hipEventDefault;
        if (!*event)
            check(hipEventCreateWithFlags(reinterpret_cast<hipEvent_t *>(event), flags));
        check(hipEventRecord(hipEvent_t(*event), handle_of(stream)));
    }

    void destroyEvent(void *event, c10::DeviceIndex) const noexcept override {
        if (event)
            (void)hipEventDestroy(hipEvent_t(event));
    }

    void block(void *event, const c10::Stream &stream) const override {
        if (event)
            check(hipStreamWaitEvent(handle_of(stream), hipEvent_t(event), 0));
    }

    bool queryEvent(void *event) const override {
        return !event || is_ready(hipEventQuery(hipEvent_t(event)));
    }

    void synchronizeEvent(void *event) const override {
        if (event)
            check(hipEventSynchronize(hipEvent_t(event)));
    }

    double elapsedTime(void *start, void *end, c10::DeviceIndex) const override {
        float milliseconds;
        check(hipEventElapsedTime(&milliseconds, hipEvent_t(start), hipEvent_t(end)));
        return milliseconds;
    }
};

struct Hooks final : at::PrivateUse1HooksInterface {
    bool isBuilt() const override {
        return true;
    }

    bool isAvailable() const override {
        return true;
    }

    bool hasPrimaryContext(c10::DeviceIndex) const override {
        return true;
    }
};

} // namespace

hipStream_t current_stream() {
    return current;
}

// A ROCm build has this part of the stable C interface, under the same name as a CUDA build.
extern "C" int32_t aoti_torch_get_current_cuda_stream(int32_t, void **stream) {
    *stream = current;
    return 0;
}

extern "C" void hipdev_register() {
    c10::impl::registerDeviceGuard(DEVICE.type(), new Guard);
    c10::SetAllocator(DEVICE.type(), allocator());
    at::RegisterPrivateUse1HooksInterface(new Hooks);
}

} // namespace hipdev
