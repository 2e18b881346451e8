// Moving data: within a device, between devices, and between a device and the CPU.

#include <ATen/ops/_local_scalar_dense_native.h>
#include <ATen/ops/empty_like.h>

#include "device/backend.h"
#include "device/pinned_allocator.h"
#include "device/profiler.h"
#include "device/staging.h"
#include "device/synchronize.h"
#include "ops/borrowed.h"
#include "ops/dry_run.h"
#include "ops/launch.h"
#include "ops/layout.h"
#include "ops/races.h"
#include "ops/registration.h"

namespace keel::ops {
namespace {

constexpr std::string_view kCopy = "aten::copy_";

Stream& stream_of(const at::Tensor& tensor) { return backend::current_stream(tensor.device().index()); }

// True if copying the bytes copies the tensor.
bool is_plain_copy(const at::Tensor& to, const at::Tensor& from) {
  return to.numel() != 0 && to.is_non_overlapping_and_dense() && Layout(to).describes(from);
}

// ATen's kernel converts, broadcasts and checks, wherever the operands are.
void queue_kernel(const at::Tensor& to, const at::Tensor& from, Stream& stream) {
  static const auto* const op = new Operator(c10::Dispatcher::singleton().findSchemaOrThrow("aten::copy_", ""));
  Borrowed arguments(to, from, /*non_blocking*/ false);
  launch_in_place(Call(*op, arguments.values(), stream));
}

void queue_copy(const at::Tensor& to, const at::Tensor& from, KeelCopyKind kind, Stream& stream) {
  if (!is_plain_copy(to, from)) {
    queue_kernel(to, from, stream);
    return;
  }
  const size_t bytes = to.nbytes();
  queue_bytes(stream, checked_address(to, bytes, true), checked_address(from, bytes, false), bytes, kind);
  if (g_sanitizer != nullptr) {
    note_accesses(stream, kCopy, {operand_of(from, false), operand_of(to, true)});
  }
  finish_launch(kCopy, stream);
}

// The stream uses the pinned block's twin, so that the block's own pages can be protected.
void queue_guarded_copy(const at::Tensor& to, const at::Tensor& from, KeelCopyKind kind, Stream& stream) {
  const bool download = kind == KEEL_DEVICE_TO_HOST;
  const at::Tensor& host = download ? to : from;
  const Layout layout(host);
  checked_address(host, layout.span, download);
  g_sanitizer->launch_pinned_copy(actor_of(stream), kCopy, operand_of(host, download), [&](void* address) {
    const at::Tensor twin = layout.cpu_view(address);
    queue_copy(download ? twin : to, download ? from : twin, kind, stream);
  });
}

// As on CUDA, it runs on the source's current stream, and is ordered with the destination's on both sides.
void copy_between_devices(const at::Tensor& to, const at::Tensor& from) {
  if (Staging::needed() && !is_plain_copy(to, from)) {
    // A stream can stage only its own device's memory.
    const at::Tensor there = at::empty_like(from, from.options().device(to.device()), at::MemoryFormat::Contiguous);
    if (from.numel() != 0) {
      copy_between_devices(there, from.clone(at::MemoryFormat::Contiguous));
    }
    queue_kernel(to, there, stream_of(to));
    return;
  }
  wait_stream(stream_of(from), stream_of(to));
  queue_copy(to, from, KEEL_DEVICE_TO_DEVICE, stream_of(from));
  wait_stream(stream_of(to), stream_of(from));
}

// For a copy that changes the layout or the type, on an idle stream.
void convert_now(const at::Tensor& to, const at::Tensor& from, Stream& stream) {
  const KernelScope scope;
  Staging staging(stream);
  const auto on_host = [&](const at::Tensor& tensor, bool written) {
    const Layout layout(tensor);
    void* address = checked_address(tensor, layout.span, written);
    return layout.cpu_view(tensor.is_cpu() || !Staging::needed() ? address : staging.download(address, layout.span));
  };
  const at::Tensor target = on_host(to, true);
  const at::Tensor source = on_host(from, false);
  if (Staging::needed()) {
    stream.drain();
  }
  {
    const auto turn = stream.take_turn();
    target.copy_(source);
  }
  if (Staging::needed() && !to.is_cpu()) {
    staging.upload(operand_of(to, true).bytes, static_cast<const std::byte*>(target.const_data_ptr()));
    stream.drain();
  }
}

void copy_now(const at::Tensor& to, const at::Tensor& from, KeelCopyKind kind, Stream& stream, bool non_blocking) {
  const bool download = kind == KEEL_DEVICE_TO_HOST;
  if (g_sanitizer != nullptr) {
    note_accesses(stream, kCopy, operand_of(download ? from : to, !download));
  }
  // CUDA may return from an upload of pageable memory as soon as it has staged it.
  non_blocking && !download ? wait_unasked(kCopy, stream) : wait_for_values(kCopy, stream);
  if (g_sanitizer != nullptr) {
    g_sanitizer->admit_host(kCopy, operand_of(download ? to : from, download));
  }
  const Profiled profiled(stream, kind, std::max<size_t>(to.nbytes(), 1));
  if (is_plain_copy(to, from)) {
    const Driver& driver = backend::driver();
    const size_t bytes = to.nbytes();
    const auto turn = stream.take_turn();
    driver.check(driver.copy(stream.device().handle(), checked_address(to, bytes, true),
                             checked_address(from, bytes, false), bytes, kind),
                 "copy");
  } else {
    convert_now(to, from, stream);
  }
  if (g_sanitizer != nullptr) {
    g_sanitizer->protect_again();
  }
}

void copy_with_host(const at::Tensor& to, const at::Tensor& from, bool non_blocking) {
  const at::Tensor& host = to.is_cpu() ? to : from;
  const at::Tensor& device = to.is_cpu() ? from : to;
  const KeelCopyKind kind = to.is_cpu() ? KEEL_DEVICE_TO_HOST : KEEL_HOST_TO_DEVICE;
  const c10::DataPtr& memory = host.storage().data_ptr();
  // The block is found by the storage, so that views hold it too. Pinned memory under another's storage, as NumPy
  // makes, is the caller's to keep alive.
  const c10::Stream stream = backend::current_torch_stream(device.device().index());
  if (non_blocking && (pinned_allocator().record_event(memory.get(), memory.get_context(), stream) ||
                       pinned_allocator().contains(memory.get()))) {
    Capture* capture = stream_of(device).capture();
    if (capture != nullptr) {
      capture->keep(host.storage());
    }
    (g_sanitizer != nullptr && host.numel() != 0 && capture == nullptr ? queue_guarded_copy : queue_copy)(
        to, from, kind, stream_of(device));
  } else {
    copy_now(to, from, kind, stream_of(device), non_blocking);
  }
}

at::Tensor& copy(at::Tensor& self, const at::Tensor& source, bool non_blocking) {
  TORCH_CHECK(!self._is_zerotensor(), "ZeroTensors are immutable. Please materialize the tensor using `.clone()`, ",
              "if you want a mutable zero tensor.");
  if (DryRun::active() || self.is_same(source) || (self.numel() == 0 && self.sizes() == source.sizes())) {
    return self;
  }
  if (source._is_zerotensor()) {
    return self.zero_();
  }
  if (self.device() == source.device()) {
    // In one storage they may overlap, which only the kernel checks.
    Staging::needed() && !self.is_alias_of(source) ? queue_copy(self, source, KEEL_DEVICE_TO_DEVICE, stream_of(self))
                                                   : queue_kernel(self, source, stream_of(self));
  } else if (self.is_privateuseone() && source.is_privateuseone()) {
    copy_between_devices(self, source);
  } else {
    TORCH_CHECK_NOT_IMPLEMENTED(self.is_cpu() || source.is_cpu(), "Cannot copy from ", source.device(), " to ",
                                self.device(), " directly: go through the CPU");
    copy_with_host(self, source, non_blocking);
  }
  return self;
}

at::Scalar item(const at::Tensor& self) {
  if (DryRun::active()) {
    throw DryRun::NeedsValues();
  }
  TORCH_CHECK(self.numel() > 0, "_local_scalar_dense: Empty tensor not supported");
  Stream& stream = stream_of(self);
  const void* address = checked_address(self, self.itemsize(), false);
  if (g_sanitizer != nullptr) {
    note_accesses(stream, "aten::item", sanitizer::Operand{.bytes = {address, self.itemsize()}, .written = false});
  }
  wait_for_values("aten::_local_scalar_dense", stream);

  alignas(c10::complex<double>) std::array<std::byte, sizeof(c10::complex<double>)> value{};
  const Driver& driver = backend::driver();
  driver.check(driver.copy(stream.device().handle(), value.data(), address, self.itemsize(), KEEL_DEVICE_TO_HOST),
               "copy");
  return at::native::_local_scalar_dense_cpu(Layout(self.scalar_type(), {}, {}).cpu_view(value.data()));
}

}  // namespace

void register_copy_operators(torch::Library& aten) {
  aten.impl("copy_", TORCH_FN(copy));
  aten.impl("_local_scalar_dense", TORCH_FN(item));
}

}  // namespace keel::ops
