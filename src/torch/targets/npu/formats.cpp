#include "targets/npu/formats.h"

#include <ATen/ops/_to_copy_native.h>
#include <ATen/ops/contiguous_native.h>
#include <ATen/ops/empty_like_native.h>

#include "core/library.h"
#include "core/refusal.h"
#include "core/target.h"

namespace keel::npu {
namespace {

bool is_foreign_format(Format format) {
  return (format == at::MemoryFormat::ChannelsLast || format == at::MemoryFormat::ChannelsLast3d) &&
         !ChecksSuspended::active();
}

at::Tensor contiguous(const at::Tensor& self, at::MemoryFormat format) {
  TORCH_CHECK(
      !is_foreign_format(format) || self.is_contiguous_or_false(format),
      "NPU contiguous operator only supported contiguous memory format.\n[ERROR] ERR01007 OPS feature not supported");
  return at::native::contiguous(self, format);
}

}  // namespace

void check_format_of_new_tensor(Format format) {
  TORCH_CHECK(!is_foreign_format(format), "Only c10::MemoryFormat::Contiguous is supported for creating a npu tensor");
}

at::Tensor to_copy(const at::Tensor& self, std::optional<at::ScalarType> dtype, std::optional<at::Layout> layout,
                   std::optional<at::Device> device, std::optional<bool> pin_memory, bool non_blocking, Format format) {
  TORCH_CHECK(!is_foreign_format(format), "Only contiguous_format or preserve_format is supported.");
  if (dtype == at::kDouble && self.scalar_type() != at::kDouble && !layout && !device && !ChecksSuspended::active()) {
    TORCH_WARN_ONCE("Device do not support double dtype now, dtype cast replace with float.");
    dtype = at::kFloat;
  }
  return at::native::_to_copy(self, dtype, layout, device, pin_memory, non_blocking, format);
}

// It passes over a format that the chip lacks, and so does clone(), which calls it.
at::Tensor empty_like(const at::Tensor& self, std::optional<at::ScalarType> dtype, std::optional<at::Layout> layout,
                      std::optional<at::Device> device, std::optional<bool> pin_memory, Format format) {
  const bool is_plain = is_foreign_format(format) && target().owns(device.value_or(self.device()));
  return at::native::empty_like(self, dtype, layout, device, pin_memory,
                                is_plain ? at::MemoryFormat::Contiguous : format);
}

void register_contiguous() {
  for (const c10::DispatchKey key : {target().dense, c10::DispatchKey::AutogradPrivateUse1}) {
    new_library("aten", key).impl("contiguous", TORCH_FN(contiguous));
  }
}

}  // namespace keel::npu
