#include "commands/work.h"

namespace keel {

Task Task::copy(std::string_view name, void* to, const void* from, size_t bytes, KeelCopyKind direction,
                Access::Elements elements) {
  const auto side = [direction](KeelCopyKind on_host) {
    return direction == on_host ? Access::kHost : Access::kDevice;
  };
  return {
      Label::of_copy(name, direction, bytes),
      kDevice,
      {{.bytes = {from, bytes}, .mode = Access::kRead, .side = side(KEEL_HOST_TO_DEVICE), .elements = elements},
       {.bytes = {to, bytes}, .mode = Access::kWrite, .side = side(KEEL_DEVICE_TO_HOST), .elements = elements}},
      [bytes, direction](const Submission& at) { at.stream().copy(at.address(1), at.address(0), bytes, direction); }};
}

bool Task::run_on_device(const Submission& submission) {
  if (runner_ == kDevice) {
    queue_(submission);
  }
  return runner_ == kDevice;
}

std::string Task::describe() const {
  return kind == kCopy ? concat("copy of ", label.copied_bytes, " bytes") : Work::describe();
}

}  // namespace keel
