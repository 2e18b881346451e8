// A vendor's DIOPI library in miniature. On the stand-in chip it queues on the native stream, and otherwise it computes
// at once. It has a working Sqrt for floats, and other functions that decline or fail.

#include <keel/diopi_operators.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "chip.h"

namespace {

// As DIOPI's own libraries read a number: whatever is not an integer type, bool too, is taken for a floating one.
double value_of(const diopiScalar_t* number) {
  return number->stype <= diopi_dtype_uint64 ? static_cast<double>(number->ival) : number->fval;
}

// Fills a contiguous tensor in the CPU's memory.
template <class Element, class Function>
diopiError_t generate(diopiTensorHandle_t out, const Function& element_at) {
  int64_t count = 0;
  void* data = nullptr;
  diopiGetTensorNumel(out, &count);
  diopiGetTensorData(out, &data);
  for (int64_t index = 0; index < count; ++index) {
    static_cast<Element*>(data)[index] = element_at(index);
  }
  return diopiSuccess;
}

template <class Element>
const Element* elements_of(diopiConstTensorHandle_t tensor) {
  const void* data = nullptr;
  diopiGetTensorDataConst(tensor, &data);
  return static_cast<const Element*>(data);
}

bool has_type(diopiConstTensorHandle_t tensor, diopiDtype_t expected) {
  diopiDtype_t dtype{};
  diopiGetTensorDtype(tensor, &dtype);
  return dtype == expected;
}

bool reads_numbers() { return chip::has("STANDIN_NUMBERS"); }

}  // namespace

const char* diopiGetVendorName() { return chip::has("STANDIN_CAMBRICON") ? "CambDevice" : "Stand-in"; }

const char* diopiGetLastErrorString() { return "the stand-in's matrix unit is on fire"; }

// It adds 1000, so that a test can tell who computed a result.
diopiError_t diopiSqrt(diopiContextHandle_t context, diopiTensorHandle_t out, diopiConstTensorHandle_t x) {
  diopiDtype_t dtype{};
  diopiGetTensorDtype(x, &dtype);
  if (dtype != diopi_dtype_float32) {
    return diopiForceFallbackToCPU;
  }
  int64_t count = 0;
  void* record = nullptr;
  void* stream = nullptr;
  const void* from = nullptr;
  void* to = nullptr;
  void* between = nullptr;
  diopiTensorHandle_t workspace = nullptr;
  diopiDeviceIndex_t device = -1;
  diopiDeviceIndex_t current = -2;
  const bool served =
      diopiRecordStart("stand-in's sqrt", &record) == diopiSuccess && diopiGetTensorNumel(x, &count) == diopiSuccess &&
      diopiGetStream(context, &stream) == diopiSuccess && diopiGetTensorDataConst(x, &from) == diopiSuccess &&
      diopiGetTensorData(out, &to) == diopiSuccess &&
      diopiRequireBuffer(context, &workspace, 4 * count, diopi_device) == diopiSuccess &&
      diopiGetTensorData(workspace, &between) == diopiSuccess &&
      diopiGetTensorDeviceIndex(x, &device) == diopiSuccess && diopiGetCurrentDeviceIndex(&current) == diopiSuccess &&
      diopiRecordEnd(&record) == diopiSuccess;
  chip::require(served && device == current, "the runtime's functions work");
  const auto work = [=] {
    std::vector<float> values(count);
    chip::copy(between, from, 4 * count);
    chip::copy(values.data(), between, 4 * count);
    std::ranges::transform(values, values.begin(), [](float value) { return std::sqrt(value) + 1000; });
    chip::copy(to, values.data(), 4 * count);
  };
  stream != nullptr ? static_cast<chip::Stream*>(stream)->push(work) : work();
  return diopiSuccess;
}

diopiError_t diopiTanh(diopiContextHandle_t /*context*/, diopiTensorHandle_t /*out*/, diopiConstTensorHandle_t /*x*/) {
  return diopiNoImplement;
}

diopiError_t diopiMm(diopiContextHandle_t /*context*/, diopiTensorHandle_t /*out*/, diopiConstTensorHandle_t /*a*/,
                     diopiConstTensorHandle_t /*b*/) {
  return diopiErrorOccurred;
}

// As Ascend's does.
diopiError_t diopiMaxPool2dWithIndices(diopiContextHandle_t /*context*/, diopiTensorHandle_t /*out*/,
                                       diopiTensorHandle_t indices, diopiConstTensorHandle_t /*x*/,
                                       diopiSize_t /*kernel*/, diopiSize_t /*stride*/, diopiSize_t /*padding*/,
                                       diopiSize_t /*dilation*/, bool /*ceil_mode*/) {
  diopiDtype_t dtype{};
  diopiGetTensorDtype(indices, &dtype);
  chip::require(dtype == diopi_dtype_int32, "pooling's indices are int32");
  return diopiNoImplement;
}

// As Cambricon's does.
diopiError_t diopiNormalInp(diopiContextHandle_t context, diopiTensorHandle_t /*x*/, double /*mean*/,
                            double /*deviation*/, diopiGeneratorHandle_t generator) {
  diopiTensorHandle_t state = nullptr;
  diopiDevice_t device{};
  diopiGeneratorGetState(context, generator, &state);
  diopiGetTensorDevice(state, &device);
  chip::require(device == diopi_device, "a generator's state is on the device");
  return diopiNoImplement;
}

// It declines those that Keel would otherwise have left to PyTorch to take apart.
diopiError_t diopiLinear(diopiContextHandle_t /*context*/, diopiTensorHandle_t /*out*/, diopiConstTensorHandle_t /*x*/,
                         diopiConstTensorHandle_t /*weight*/, diopiConstTensorHandle_t /*bias*/) {
  return diopiNoImplement;
}

diopiError_t diopiSgd(diopiContextHandle_t /*context*/, diopiTensorHandle_t /*parameter*/,
                      diopiTensorHandle_t /*gradient*/, diopiTensorHandle_t /*velocity*/, double /*lr*/,
                      double /*momentum*/, double /*dampening*/, double /*decay*/, bool /*nesterov*/) {
  return diopiNoImplement;
}

// The rest read numbers, on the CPU, and only with STANDIN_NUMBERS.

diopiError_t diopiEqScalar(diopiContextHandle_t /*context*/, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                           const diopiScalar_t* y) {
  if (!reads_numbers() || !has_type(x, diopi_dtype_bool)) {
    return diopiNoImplement;
  }
  return generate<bool>(out, [&](int64_t index) { return elements_of<uint8_t>(x)[index] == value_of(y); });
}

diopiError_t diopiMulScalar(diopiContextHandle_t /*context*/, diopiTensorHandle_t out, diopiConstTensorHandle_t x,
                            const diopiScalar_t* y) {
  if (!reads_numbers()) {
    return diopiNoImplement;
  }
  chip::require(!has_type(out, diopi_dtype_bool), "a product with an integer cannot be cast to bool");
  return generate<double>(out, [&](int64_t index) { return elements_of<double>(x)[index] * value_of(y); });
}

// As Ascend's and Cambricon's do, it reads an integer without asking.
diopiError_t diopiStd(diopiContextHandle_t /*context*/, diopiTensorHandle_t /*out*/, diopiConstTensorHandle_t /*x*/,
                      diopiSize_t /*dims*/, const diopiScalar_t* correction) {
  chip::require(!reads_numbers() || correction == nullptr || correction->stype == diopi_dtype_int64,
                "a correction is an integer");
  return diopiNoImplement;
}

// As Cambricon's does.
diopiError_t diopiArange(diopiContextHandle_t /*context*/, diopiTensorHandle_t out, const diopiScalar_t* start,
                         const diopiScalar_t* /*end*/, const diopiScalar_t* step) {
  if (!reads_numbers() || !has_type(out, diopi_dtype_int64)) {
    return diopiNoImplement;
  }
  return generate<int64_t>(out, [&](int64_t index) { return start->ival + (index * step->ival); });
}
