#include "distributed/operation.h"

#include "device/backend.h"
#include "device/profiler.h"
#include "ops/launch_stats.h"
#include "ops/layout.h"
#include "ops/races.h"

namespace keel::distributed {

Operation::Operation(Group& group, const char* name, const at::Tensor& tensor, bool async, Lane lane)
    : group_(group),
      name_(name),
      lane_(lane),
      stream_(choose_stream(tensor, async)),
      guard_(backend::torch_stream(stream_)) {}

Stream& Operation::choose_stream(const at::Tensor& tensor, bool async) const {
  const int device = backend::checked_index(tensor.device());
  Stream& current = backend::current_stream(device);
  Capture::forbid(current, name_);
  if (!async) {
    return current;
  }
  Stream& own = group_.own_stream(device, lane_);
  wait_stream(own, current);
  return own;
}

symmetric::Source Operation::read(const at::Tensor& tensor) {
  return bytes_of(admit(tensor, /*keeps_values=*/true), /*written=*/false);
}

symmetric::Target Operation::target(const at::Tensor& tensor, bool keeps_values) {
  const at::Tensor plain = admit(tensor, keeps_values);
  if (!plain.is_same(tensor)) {
    copies_back_.emplace_back(tensor.variable_data(), plain);
  }
  return bytes_of(plain, /*written=*/true);
}

at::Tensor Operation::admit(const at::Tensor& tensor, bool keeps_values) {
  TORCH_CHECK_VALUE(tensor.device() == guard_.current_device(), name_, ": expected all tensors to be on ",
                    guard_.current_device(), ", but one is on ", tensor.device());
  TORCH_CHECK_NOT_IMPLEMENTED(tensor.layout() == c10::kStrided && !tensor.is_nested(), name_, " needs dense tensors");
  tensors_.push_back(tensor);
  if (tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg()) {
    return tensor;
  }
  const at::Tensor& stand_in = stand_ins_.emplace_back(at::empty(tensor.sizes(), tensor.options()));
  return keeps_values ? stand_in.copy_(tensor.variable_data()) : stand_in;
}

symmetric::Target Operation::bytes_of(const at::Tensor& plain, bool written) {
  if (g_sanitizer != nullptr) {
    operands_.push_back(ops::operand_of(plain, written));
  }
  auto* address = static_cast<std::byte*>(ops::checked_address(plain, plain.nbytes(), written));
  if (!Staging::needed()) {
    return {address, plain.nbytes()};
  }
  std::byte* twin = staging_.download(address, plain.nbytes());
  if (written) {
    uploads_.emplace_back(sanitizer::Footprint(address, plain.nbytes()), twin);
  }
  return {twin, plain.nbytes()};
}

symmetric::Label Operation::label(c10::ScalarType type, int64_t count, std::string_view detail) const {
  std::string text = std::string(name_).append("(");
  text.append(count >= 0 ? std::to_string(count) + " " : "").append(c10::toString(type));
  text.append(detail.empty() ? "" : ", ").append(detail).append(")");
  symmetric::Label label{};
  text.copy(label.data(), label.size() - 1);
  return label;
}

// It does not wait under KEEL_LAUNCH_BLOCKING: ranks that each send and then receive would deadlock.
void Operation::queue(Group::Task task) {
  const Profiled profiled(stream_, name_);
  group_.queue(stream_, lane_, name_, std::move(task));
  for (const auto& [bytes, twin] : std::exchange(uploads_, {})) {
    staging_.upload(bytes, twin);
  }
  ops::LaunchStats::count_queued();
  if (g_sanitizer != nullptr) {
    note_accesses(stream_, name_, std::exchange(operands_, {}));
  }
  for (const auto& [to, from] : std::exchange(copies_back_, {})) {
    to.copy_(from);
  }
}

std::shared_ptr<Completion> Operation::complete() { return std::make_shared<Completion>(stream_, std::move(tensors_)); }

}  // namespace keel::distributed
