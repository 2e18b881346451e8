#include "bridge.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/ops/copy_native.h>
#include <c10/core/InferenceMode.h>
#include <torch/headeronly/version.h>

#include "common/diopi_types.h"
#include "common/seeding.h"

namespace keel::kernels {
namespace {

thread_local std::string t_last_error;

}  // namespace

struct Bridge::Shell {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): next_shell() has made it.
  at::Tensor& get() { return *tensor; }
  c10::TensorImpl& impl() { return *get().unsafeGetTensorImpl(); }

  // A kernel may have kept the tensor, or a view of it.
  bool is_reusable() { return tensor && tensor->use_count() == 1 && impl().unsafe_storage().use_count() == 1; }

  void make() {
    const c10::InferenceMode ordinary(false);
    c10::Storage storage(c10::Storage::use_byte_size_t(), 0, c10::DataPtr(nullptr, c10::kCPU), nullptr,
                         /*resizable=*/false);
    tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU),
                                                      caffe2::TypeMeta::Make<float>());
  }

  void point_at(const void* data, c10::ScalarType type, at::IntArrayRef sizes, at::IntArrayRef strides) {
    c10::TensorImpl& target = impl();
    c10::StorageImpl& storage = *target.unsafe_storage().unsafeGetStorageImpl();
    const bool same_type = target.dtype() == type;
    if (!same_type) {
      target.set_storage_and_dtype(target.storage(), c10::scalarTypeToTypeMeta(type));
    }
    if (!same_type || target.sizes() != sizes || target.strides() != strides) {
      target.set_sizes_and_strides(sizes, strides);
      storage.set_nbytes(at::detail::computeStorageNbytes(sizes, strides, target.itemsize()));
    }
    TORCH_CHECK(data != nullptr || target.numel() == 0, "a tensor of shape ", sizes, " has no data");
    storage.set_data_ptr_noswap(c10::DataPtr(const_cast<void*>(data), c10::kCPU));
  }

  std::optional<at::Tensor> tensor;  // This type lets it be passed as an optional tensor too.
  at::IntArrayRef shape;             // The caller owns this.
  bool is_output = false;
  bool is_wrapped = false;
  bool truth = false;  // A wrapped bool has its data here.
};

struct Bridge::Row {
  std::vector<std::unique_ptr<Shell>> shells;
  std::array<std::vector<at::Tensor>, 6> lists;  // No function has more.
  at::Generator generator;
};

Bridge::Row& Bridge::own_row() {
  thread_local Row row;
  return row;
}

Bridge::Bridge()
    : row_(own_row()),
      below_autograd_(c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset) {}

Bridge::~Bridge() {
  for (size_t index = 0; index < lists_; ++index) {
    row_.lists.at(index).clear();
  }
  if (std::uncaught_exceptions() != 0) [[unlikely]] {
    row_.shells.clear();  // A failed kernel may have left them in any state.
  }
}

Bridge::Shell& Bridge::next_shell() {
  if (used_ == row_.shells.size()) [[unlikely]] {
    row_.shells.push_back(std::make_unique<Shell>());
  }
  Shell& shell = *row_.shells[used_++];
  if (!shell.is_reusable()) [[unlikely]] {
    shell.make();
  } else if (shell.is_wrapped) {
    shell.impl().set_wrapped_number(false);
  }
  shell.is_output = shell.is_wrapped = false;
  return shell;
}

Bridge::Shell& Bridge::shell_for(In tensor) {
  TORCH_CHECK(tensor != nullptr, "a required tensor is null");
  const void* data = nullptr;
  Sizes shape{};
  Sizes stride{};
  diopiDtype_t dtype = diopi_dtype_unsupported;
  TORCH_CHECK(
      diopiGetTensorDataConst(tensor, &data) == diopiSuccess && diopiGetTensorShape(tensor, &shape) == diopiSuccess &&
          diopiGetTensorStride(tensor, &stride) == diopiSuccess && diopiGetTensorDtype(tensor, &dtype) == diopiSuccess,
      "the runtime cannot describe a tensor");
  TORCH_CHECK(dtype < kDiopiTypes.size(), "there is no type ", static_cast<int>(dtype));
  Shell& shell = next_shell();
  shell.shape = (*this)(shape);
  shell.point_at(data, kDiopiTypes[dtype], shell.shape, (*this)(stride));
  return shell;
}

at::Tensor& Bridge::operator()(Out tensor) {
  Shell& shell = shell_for(tensor);
  shell.is_output = true;
  return shell.get();
}

const at::Tensor& Bridge::operator()(In tensor) { return shell_for(tensor).get(); }

const std::optional<at::Tensor>& Bridge::optional(In tensor) {
  static const std::optional<at::Tensor> none;
  return tensor != nullptr ? shell_for(tensor).tensor : none;
}

std::optional<at::Scalar> Bridge::optional(Number number) const {
  return number != nullptr ? std::optional((*this)(number)) : std::nullopt;
}

at::TensorList Bridge::list(const In* tensors, int64_t count) {
  TORCH_CHECK(tensors != nullptr && count > 0, "a list of tensors is empty");
  std::vector<at::Tensor>& list = row_.lists.at(lists_++);
  for (const In tensor : c10::ArrayRef(tensors, count)) {
    list.push_back(tensor != nullptr ? (*this)(tensor) : at::Tensor());
  }
  return list;
}

at::Scalar Bridge::operator()(Number number) const {
  TORCH_CHECK(number != nullptr && number->stype < diopi_dtype_complex32,
              "a number is null, or of a type that has no value here");
  if (number->stype == diopi_dtype_bool) {
    return number->ival != 0;
  }
  return c10::isFloatingType(kDiopiTypes[number->stype]) ? at::Scalar(number->fval) : at::Scalar(number->ival);
}

const at::Tensor& Bridge::wrapped(Number number) {
  const c10::ScalarType type = (*this)(number).type();
  Shell& shell = next_shell();
  shell.truth = number->ival != 0;
  shell.point_at(type == c10::kBool ? static_cast<const void*>(&shell.truth) : &number->ival, type, {}, {});
  shell.impl().set_wrapped_number(true);
  shell.is_wrapped = true;
  return shell.get();
}

at::Generator Bridge::operator()(diopiGeneratorHandle_t generator) {
  uint64_t seed = 0;
  uint64_t offset = 0;
  TORCH_CHECK(generator != nullptr && diopiGeneratorGetSeedAndOffset(generator, &seed, &offset) == diopiSuccess &&
                  diopiGeneratorSetSeedAndOffset(generator, seed, offset + 4) == diopiSuccess,
              "the generator is null, or has no seed and offset");
  if (!row_.generator.defined()) {
    row_.generator = at::detail::createCPUGenerator();
  }
  seed_cpu_generator(row_.generator, {.seed = seed, .offset = offset});
  return row_.generator;
}

void Bridge::check_outputs() const {
  for (const auto& shell : c10::ArrayRef(row_.shells).slice(0, used_)) {
    TORCH_CHECK(!shell->is_output || shell->impl().sizes() == shell->shape, "an output has shape ", shell->shape,
                ", but the result has ", shell->impl().sizes());
  }
}

at::Tensor& store(at::Tensor& out, const at::Tensor& result) {
  if (out.const_data_ptr() == result.const_data_ptr() && out.sizes() == result.sizes() &&
      out.strides() == result.strides()) {
    return out;
  }
  return at::native::copy_(
      out, out.sizes() == result.sizes() || out.numel() != result.numel() ? result : result.reshape(out.sizes()));
}

void store_three(Bridge& t, std::array<Out, 3> outs, const std::tuple<at::Tensor, at::Tensor, at::Tensor>& results) {
  const std::array tensors{&std::get<0>(results), &std::get<1>(results), &std::get<2>(results)};
  for (size_t index = 0; index < outs.size(); ++index) {
    if (outs.at(index) != nullptr) {
      store(t(outs.at(index)), *tensors.at(index));
    }
  }
}

diopiError_t fail() noexcept {
  try {
    throw;
  } catch (const c10::Error& error) {
    t_last_error = error.what_without_backtrace();
  } catch (const std::exception& error) {
    t_last_error = error.what();
  }
  return diopiErrorOccurred;
}

}  // namespace keel::kernels

const char* diopiGetVendorName() { return "ATen on the CPU"; }

const char* diopiGetImplVersion() { return TORCH_VERSION; }

const char* diopiGetLastErrorString() { return keel::kernels::t_last_error.c_str(); }
