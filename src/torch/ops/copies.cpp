// Moving data: within a device, between devices, and between a device and the CPU.

#include <ATen/ops/_local_scalar_dense_native.h>
#include <ATen/ops/empty_like.h>

#include "allocators/pinned_allocator.h"
#include "commands/synchronize.h"
#include "core/backend.h"
#include "core/run_now.h"
#include "infer/shapes_only.h"
#include "launch/borrowed.h"
#include "launch/immediate.h"
#include "launch/launch.h"
#include "ops/family.h"
#include "runtime/bytes.h"
#include "runtime/capture.h"
#include "sanitizer/dataflow.h"
#include "targets/npu/formats.h"

namespace keel::ops::copies {
namespace {

// cuda/Copy.cu moves only plain bytes to and from the host. It converts on the device only if it may not block.
void allocate_for_copy(Planner& planner) {
  if (planner.call().host_operand() == nullptr) {
    return;
  }
  const Tensor to = planner["self"];
  const Tensor from = planner["src"];
  const bool converts = planner.call()["non_blocking"].toBool() && to.scalar_type() != from.scalar_type();
  if (to.is_cpu()) {
    const Tensor converted = converts ? planner.to(from, to.scalar_type()) : from;
    if (converted.sizes() != to.sizes() || !converted.is_contiguous()) {
      planner.empty(to.sizes(), converted.scalar_type());
    }
  } else if (converts || !to.is_contiguous()) {
    planner.empty(to.sizes(), (planner.call()["non_blocking"].toBool() ? from : to).scalar_type());
  }
}

constexpr std::string_view kCopy = "aten::copy_";

Stream& stream_of(const at::Tensor& tensor) { return backend::current_stream(tensor.device().index()); }

// Returns true if copying the bytes copies the tensor.
bool is_plain_copy(const at::Tensor& to, const at::Tensor& from) {
  return to.numel() != 0 && to.is_non_overlapping_and_dense() && Layout(to).describes(from);
}

Task plain_copy(const at::Tensor& to, const at::Tensor& from, KeelCopyKind kind) {
  const size_t bytes = to.nbytes();
  return Task::copy(kCopy, checked_address(to, bytes, true), checked_address(from, bytes, false), bytes, kind,
                    elements_of(to.scalar_type()));
}

// ATen's kernel converts, broadcasts and checks, wherever the operands are.
void with_kernel(const at::Tensor& to, const at::Tensor& from, bool non_blocking, Stream& stream,
                 c10::function_ref<void(const Call&)> use) {
  static const auto* const op = new Operator(c10::Dispatcher::singleton().findSchemaOrThrow("aten::copy_", ""));
  Borrowed arguments(to, from, non_blocking);
  use(Call(*op, arguments.values(), stream));
}

void queue_kernel(const at::Tensor& to, const at::Tensor& from, Stream& stream) {
  with_kernel(to, from, /*non_blocking=*/true, stream, [](const Call& call) { launch_in_place(call); });
}

void queue_copy(const at::Tensor& to, const at::Tensor& from, KeelCopyKind kind, Stream& stream) {
  if (!is_plain_copy(to, from)) {
    queue_kernel(to, from, stream);
    return;
  }
  Task work = plain_copy(to, from, kind);
  if (kind != KEEL_DEVICE_TO_DEVICE) {
    work.host_storage = (to.is_cpu() ? to : from).storage();
  } else if (to.device() != from.device()) {
    work.kernel = clock::Transfer{.route = clock::Transfer::kBetweenDevices, .bytes = static_cast<double>(to.nbytes())};
  }
  enqueue(stream, work);
}

// As on CUDA, the copy runs on the source's current stream, and is ordered with the destination's on both sides.
void copy_between_devices(const at::Tensor& to, const at::Tensor& from) {
  if (!backend::driver().host_addressable() && !is_plain_copy(to, from)) {
    // A stream can stage only its own device's memory.
    const at::Tensor there = at::empty_like(from, from.options().device(to.device()), at::MemoryFormat::Contiguous);
    if (from.numel() != 0) {
      copy_between_devices(there, from.clone(at::MemoryFormat::Contiguous));
    }
    queue_kernel(to, there, stream_of(to));
    return;
  }
  backend::peer_access(from.device().index(), to.device().index()) = true;
  wait_stream(stream_of(from), stream_of(to));
  queue_copy(to, from, KEEL_DEVICE_TO_DEVICE, stream_of(from));
  wait_stream(stream_of(to), stream_of(from));
}

// The accesses are a copy's: its source, and then its destination.
void copy_bytes_now(Stream& stream, const Immediate& work, KeelCopyKind kind) {
  run_now(stream, work, [&](const Submission& submission) {
    const Driver& driver = backend::driver();
    const auto turn = stream.take_turn();
    driver.check(driver.copy(stream.device().handle(), submission.address(1), submission.address(0),
                             work.label.copied_bytes, kind),
                 "copy");
  });
}

// CUDA's runtime documents this size.
constexpr size_t kLargestAsynchronousUpload = 64 * kKiB;

Accesses accesses_of(const Task& work) { return {work.accesses().begin(), work.accesses().end()}; }

// The program may change its pageable memory as soon as the call returns.
void upload_without_waiting(Stream& stream, const Immediate& work) {
  run_now(stream, work, [&](const Submission& submission) {
    const std::byte* from = submission.address(0);
    stream.call([to = submission.address(1), bytes = std::vector(from, from + work.label.copied_bytes)] {
      std::ranges::copy(bytes, to);
    });
  });
}

void copy_now(const at::Tensor& to, const at::Tensor& from, KeelCopyKind kind, Stream& stream, bool non_blocking) {
  // CUDA may return from an upload of pageable memory as soon as it has staged it.
  const auto if_non_blocking = kind == KEEL_HOST_TO_DEVICE ? Immediate::kKeelOnly : Immediate::kInDriver;
  const auto wait = non_blocking ? if_non_blocking : Immediate::kAsCudaDoes;
  Label label = Label::of_copy(kCopy, kind, to.nbytes());
  label.is_pageable = !pinned_allocator().contains((to.is_cpu() ? to : from).storage().data());
  if (is_plain_copy(to, from)) {
    const Accesses accesses = accesses_of(plain_copy(to, from, kind));
    if (wait == Immediate::kKeelOnly && to.nbytes() <= kLargestAsynchronousUpload &&
        backend::driver().host_addressable()) {
      upload_without_waiting(stream,
                             {.label = label, .wait = Immediate::kNone, .runner = Task::kDevice, .accesses = accesses});
    } else {
      copy_bytes_now(stream, {.label = label, .wait = wait, .runner = Task::kDevice, .accesses = accesses}, kind);
    }
    return;
  }
  Results results;
  with_kernel(to, from, non_blocking, stream, [&](const Call& call) { run_immediately(call, wait, results, label); });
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
    queue_copy(to, from, kind, stream_of(device));
  } else {
    if (Capture* capture = stream_of(device).capture()) {
      // PyTorch checks this before it calls CUDA, so the capture can go on.
      TORCH_CHECK(!target().checks_pinning || pinned_allocator().contains(memory.get()),
                  "Cannot copy between CPU and CUDA tensors during CUDA graph capture unless the CPU tensor is pinned. "
                  "Please use tensor.pin_memory() or allocate the tensor with pin_memory=True.");
      capture->refuse(
          concat("Cannot copy between CPU and ", g_words.runtime, " tensors during graph capture unless the ",
                 "CPU tensor is pinned and the copy is non_blocking. aten::copy_ would wait for its stream"));
    }
    copy_now(to, from, kind, stream_of(device), non_blocking);
  }
}

at::Tensor& copy(at::Tensor& self, const at::Tensor& source, bool non_blocking) {
  TORCH_CHECK(!self._is_zerotensor(), "ZeroTensors are immutable. Please materialize the tensor using `.clone()`, ",
              "if you want a mutable zero tensor.");
  if (ShapesOnly::active() || self.is_same(source) || (self.numel() == 0 && self.sizes() == source.sizes())) {
    return self;
  }
  if (source._is_zerotensor()) {
    return self.zero_();
  }
  if (self.device() == source.device()) {
    // In one storage they may overlap, which only the kernel checks.
    !backend::driver().host_addressable() && !self.is_alias_of(source)
        ? queue_copy(self, source, KEEL_DEVICE_TO_DEVICE, stream_of(self))
        : queue_kernel(self, source, stream_of(self));
  } else if (target().owns(self.device()) && target().owns(source.device())) {
    copy_between_devices(self, source);
  } else {
    TORCH_CHECK_NOT_IMPLEMENTED(self.is_cpu() || source.is_cpu(), "Cannot copy from ", source.device(), " to ",
                                self.device(), " directly: go through the CPU");
    copy_with_host(self, source, non_blocking);
  }
  return self;
}

at::Scalar item(const at::Tensor& self) {
  if (ShapesOnly::active()) {
    throw ShapesOnly::NeedsValues();
  }
  TORCH_CHECK(self.numel() > 0, "_local_scalar_dense: Empty tensor not supported");
  alignas(c10::complex<double>) std::array<std::byte, sizeof(c10::complex<double>)> value{};
  const size_t bytes = self.itemsize();
  const Task work = Task::copy("aten::_local_scalar_dense", value.data(), checked_address(self, bytes, false), bytes,
                               KEEL_DEVICE_TO_HOST);
  copy_bytes_now(stream_of(self),
                 {.label = work.label,
                  .wait = Immediate::kAsCudaDoes,
                  .runner = Task::kDevice,
                  .accesses = accesses_of(work),
                  .reported_as = "aten::item",
                  .dataflow =
                      [&] {
                        return std::make_shared<sanitizer::PlainDataflow>(work.accesses(),
                                                                          sanitizer::PlainDataflow::kAreUsed);
                      }},
                 KEEL_DEVICE_TO_HOST);
  return at::native::_local_scalar_dense_cpu(Layout(self.scalar_type(), {}, {}).cpu_view(value.data()));
}

}  // namespace

void define() {
  Define("copy_")
      .traits(kElementwise | kOverwrites | kOnAnyDevice | kMoves)
      .kernel<copy>()
      .on(kCuda)
      .rounds(saturating_conversion())
      .temporaries(allocate_for_copy);
  Define("_to_copy").traits(kOnAnyDevice).on(kNpu).kernel<npu::to_copy>();
  Define("clone").traits(kOnAnyDevice);
  Define("_local_scalar_dense").kernel<item>();
}

}  // namespace keel::ops::copies
