// DIOPI's runtime functions. They are a library of their own, which is loaded globally so that kernel libraries find
// them.

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <numeric>
#include <span>

#include "handles.h"

namespace {

constexpr std::array<int64_t, 17> kElementSizes{1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8, 1, 2, 4, 4, 8, 16};

constinit thread_local diopiContext* t_context = nullptr;

std::span<const int64_t> items(diopiSize_t sizes) { return {sizes.data, static_cast<size_t>(sizes.len)}; }

// Stores what `get` finds in the handle.
template <class Handle, class Value, class Get>
diopiError_t answer(const Handle* handle, Value* value, const Get& get) {
  if (handle == nullptr || value == nullptr) {
    return diopiErrorOccurred;
  }
  *value = std::invoke(get, *handle);
  return diopiSuccess;
}

// Returns false for a negative number, or on overflow.
bool lay_out(diopiContext::Temporary& made, bool contiguous, int64_t element_size) {
  int64_t last = 0;
  int64_t step = 1;
  for (size_t dim = made.shape.size(); dim-- > 0;) {
    int64_t reach = 0;
    const int64_t size = std::max<int64_t>(made.shape[dim], 1);
    made.stride[dim] = contiguous ? step : made.stride[dim];
    if (made.shape[dim] < 0 || made.stride[dim] < 0 || __builtin_mul_overflow(step, size, &step) ||
        __builtin_mul_overflow(size - 1, made.stride[dim], &reach) || __builtin_add_overflow(last, reach, &last)) {
      return false;
    }
  }
  const bool empty = std::ranges::count(made.shape, 0) != 0;
  return !__builtin_mul_overflow(empty ? 0 : static_cast<uint64_t>(last) + 1, element_size, &made.tensor.span);
}

}  // namespace

diopiContext** keel_diopi_context() { return &t_context; }

const char* diopiGetVersion() { return "DIOPI Version: 1.0.0"; }

diopiError_t diopiGetTensorData(diopiTensorHandle_t tensor, void** data) {
  return answer(tensor, data, &diopiTensor::data);
}

diopiError_t diopiGetTensorDataConst(diopiConstTensorHandle_t tensor, const void** data) {
  return answer(tensor, data, &diopiTensor::data);
}

diopiError_t diopiGetTensorShape(diopiConstTensorHandle_t tensor, diopiSize_t* shape) {
  return answer(tensor, shape, &diopiTensor::shape);
}

diopiError_t diopiGetTensorStride(diopiConstTensorHandle_t tensor, diopiSize_t* stride) {
  return answer(tensor, stride, &diopiTensor::stride);
}

diopiError_t diopiGetTensorDtype(diopiConstTensorHandle_t tensor, diopiDtype_t* dtype) {
  return answer(tensor, dtype, &diopiTensor::dtype);
}

diopiError_t diopiGetTensorDevice(diopiConstTensorHandle_t tensor, diopiDevice_t* device) {
  return answer(tensor, device, &diopiTensor::device);
}

diopiError_t diopiGetTensorDeviceIndex(diopiConstTensorHandle_t tensor, diopiDeviceIndex_t* index) {
  return answer(tensor, index, &diopiTensor::index);
}

diopiError_t diopiGetTensorNumel(diopiConstTensorHandle_t tensor, int64_t* count) {
  const auto shape = tensor != nullptr ? items(tensor->shape) : std::span<const int64_t>();
  *count = std::accumulate(shape.begin(), shape.end(), int64_t{tensor != nullptr ? 1 : 0}, std::multiplies());
  return diopiSuccess;
}

diopiError_t diopiGetTensorElemSize(diopiConstTensorHandle_t tensor, int64_t* bytes) {
  return answer(tensor, bytes, [](const diopiTensor& found) { return kElementSizes[found.dtype]; });
}

diopiError_t diopiGetTensorStoragePtr(diopiConstTensorHandle_t tensor, void** data) {
  return answer(tensor, data, &diopiTensor::data);
}

diopiError_t diopiGetTensorStorageOffset(diopiConstTensorHandle_t tensor, int64_t* offset) {
  return answer(tensor, offset, [](const diopiTensor&) { return 0; });
}

diopiError_t diopiGetTensorStorageNbytes(diopiConstTensorHandle_t tensor, size_t* bytes) {
  return answer(tensor, bytes, &diopiTensor::span);
}

diopiError_t diopiIsTensorSparse(diopiConstTensorHandle_t /*tensor*/, bool* sparse) {
  *sparse = false;
  return diopiSuccess;
}

diopiError_t diopiGetTensorCrowIndices(diopiConstTensorHandle_t /*tensor*/, diopiConstTensorHandle_t* /*part*/) {
  return diopiErrorOccurred;
}

diopiError_t diopiGetTensorColIndices(diopiConstTensorHandle_t /*tensor*/, diopiConstTensorHandle_t* /*part*/) {
  return diopiErrorOccurred;
}

diopiError_t diopiGetTensorValues(diopiConstTensorHandle_t /*tensor*/, diopiConstTensorHandle_t* /*part*/) {
  return diopiErrorOccurred;
}

diopiError_t diopiGetCurrentDeviceIndex(diopiDeviceIndex_t* index) {
  return answer(t_context, index, &diopiContext::index);
}

diopiError_t diopiGetStream(diopiContextHandle_t context, diopiStreamHandle_t* stream) {
  return answer(context, stream, &diopiContext::stream);
}

diopiError_t diopiRequireTensor(diopiContextHandle_t context, diopiTensorHandle_t* tensor, const diopiSize_t* shape,
                                const diopiSize_t* stride, diopiDtype_t dtype, diopiDevice_t device) try {
  if (context == nullptr || tensor == nullptr || shape == nullptr || shape->len < 0 || dtype >= kElementSizes.size()) {
    return diopiErrorOccurred;
  }
  const bool contiguous = stride == nullptr || stride->data == nullptr || stride->len == 0;
  if (!contiguous && stride->len != shape->len) {
    return diopiErrorOccurred;
  }
  diopiContext::Temporary& made = context->temporaries.emplace_front();
  made.shape.assign(shape->data, shape->data + shape->len);
  made.stride = contiguous ? made.shape : std::vector(stride->data, stride->data + stride->len);
  if (!lay_out(made, contiguous, kElementSizes[dtype])) {
    return diopiErrorOccurred;
  }
  made.memory = context->allocate(made.tensor.span, device);
  made.tensor = {.data = made.memory.get(),
                 .shape = {.data = made.shape.data(), .len = shape->len},
                 .stride = {.data = made.stride.data(), .len = shape->len},
                 .dtype = dtype,
                 .device = device,
                 .index = context->index,
                 .span = made.tensor.span};
  *tensor = &made.tensor;
  return diopiSuccess;
} catch (const std::exception&) {
  return diopiErrorOccurred;
}

diopiError_t diopiRequireBuffer(diopiContextHandle_t context, diopiTensorHandle_t* tensor, int64_t bytes,
                                diopiDevice_t device) {
  const diopiSize_t shape{.data = &bytes, .len = 1};
  return diopiRequireTensor(context, tensor, &shape, nullptr, diopi_dtype_int8, device);
}

diopiError_t diopiGeneratorGetState(diopiContextHandle_t context, diopiConstGeneratorHandle_t generator,
                                    diopiTensorHandle_t* state) {
  if (generator == nullptr || diopiRequireBuffer(context, state, sizeof(*generator), diopi_host) != diopiSuccess) {
    return diopiErrorOccurred;
  }
  (*state)->dtype = diopi_dtype_uint8;
  std::memcpy((*state)->data, generator, sizeof(*generator));
  return diopiSuccess;
}

diopiError_t diopiGeneratorSetState(diopiGeneratorHandle_t generator, diopiConstTensorHandle_t state) {
  if (generator == nullptr || state == nullptr || state->device != diopi_host || state->span != sizeof(*generator)) {
    return diopiErrorOccurred;
  }
  std::memcpy(generator, state->data, sizeof(*generator));
  return diopiSuccess;
}

diopiError_t diopiGeneratorGetSeedAndOffset(diopiGeneratorHandle_t generator, uint64_t* seed, uint64_t* offset) {
  const diopiError_t status = answer(generator, seed, &diopiGenerator::seed);
  return status != diopiSuccess ? status : answer(generator, offset, &diopiGenerator::offset);
}

diopiError_t diopiGeneratorSetSeedAndOffset(diopiGeneratorHandle_t generator, uint64_t seed, uint64_t offset) {
  if (generator == nullptr) {
    return diopiErrorOccurred;
  }
  *generator = {.seed = seed, .offset = offset};
  return diopiSuccess;
}

diopiError_t diopiRecordStart(const char* name, void** record) try {
  *record = t_context != nullptr && name != nullptr ? new std::shared_ptr(t_context->begin_range(name)) : nullptr;
  return diopiSuccess;
} catch (const std::exception&) {
  return diopiErrorOccurred;
}

diopiError_t diopiRecordEnd(void** record) {
  delete static_cast<std::shared_ptr<void>*>(*record);
  *record = nullptr;
  return diopiSuccess;
}
