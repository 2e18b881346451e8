#pragma once

#include <c10/core/StreamGuard.h>

#include "device/staging.h"
#include "distributed/group.h"
#include "distributed/work.h"
#include "sanitizer/checker.h"

namespace keel::distributed {

// Prepares one call of the backend: picks its stream, which is current while this exists, and turns its tensors into
// plain bytes. A tensor that is not contiguous gets a stand-in.
class Operation {
 public:
  // `name` is a literal. `tensor` is any of the call's, and gives the device.
  Operation(Group& group, const char* name, const at::Tensor& tensor, bool async, Lane lane = {});

  symmetric::Source read(const at::Tensor& tensor);
  symmetric::Target write(const at::Tensor& tensor) { return target(tensor, /*keeps_values=*/false); }
  symmetric::Target update(const at::Tensor& tensor) { return target(tensor, /*keeps_values=*/true); }

  // The name, then what else the ranks must agree on. A count of -1 is left out.
  symmetric::Label label(c10::ScalarType type, int64_t count, std::string_view detail = "") const;

  void queue(Group::Task task);

  // Ends the call.
  std::shared_ptr<Completion> complete();

 private:
  Stream& choose_stream(const at::Tensor& tensor, bool async) const;
  symmetric::Target target(const at::Tensor& tensor, bool keeps_values);
  at::Tensor admit(const at::Tensor& tensor, bool keeps_values);
  symmetric::Target bytes_of(const at::Tensor& plain, bool written);

  Group& group_;
  const char* const name_;
  const Lane lane_;
  Stream& stream_;
  const c10::StreamGuard guard_;
  Staging staging_{stream_};
  std::vector<std::pair<sanitizer::Footprint, const std::byte*>> uploads_;
  std::vector<at::Tensor> tensors_;
  std::vector<at::Tensor> stand_ins_;
  std::vector<std::pair<at::Tensor, at::Tensor>> copies_back_;  // To, from.
  std::vector<sanitizer::Operand> operands_;
};

}  // namespace keel::distributed
