#pragma once

#include <c10/util/SmallVector.h>

#include "clock/kernels.h"
#include "plan/call.h"
#include "plan/layout.h"

// What a chip's host code takes from the allocator during one call, and in which order: the results, and temporaries
// that Keel's kernels never touch. Like a check, this plan depends only on what a plan's key holds.
namespace keel::ops {

class Plan;

struct AllocationPlan {
  struct Line {
    enum Verb : uint8_t {
      kResult,    // `index` is the output's, and its storage has at least `bytes`.
      kTake,      // `index` counts the temporaries.
      kEstimate,  // It is like kTake, for a library that chooses the size and can do without.
      kFree,
      kWorkspace,  // `index` is a workspaces::Library.
    };

    Verb verb;
    size_t index = 0;
    size_t bytes = 0;
  };

  std::vector<Line> lines;
  size_t temporaries = 0;
  clock::Cost copies;  // These kernels make the contiguous copies among the temporaries.
};

// Takes down an AllocationPlan from code that reads like the host code itself. A temporary is a tensor without data,
// and is freed where its last reference goes.
class AllocationPlanner {
 public:
  AllocationPlanner(const Call& call, Plan& plan);

  const Call& call() const { return call_; }

  // The result is undefined if the call has no such tensor.
  at::Tensor operator[](std::string_view parameter) const;

  at::Tensor take(int64_t bytes) { return empty({bytes}, c10::kByte); }
  at::Tensor estimate(int64_t bytes) { return temporary(Layout(c10::kByte, {bytes}), AllocationPlan::Line::kEstimate); }
  at::Tensor empty(c10::IntArrayRef sizes, c10::ScalarType type) { return temporary(Layout(type, sizes)); }
  at::Tensor empty_like(const at::Tensor& tensor, std::optional<c10::ScalarType> type = std::nullopt);

  // These give the tensor itself where ATen's would.
  at::Tensor contiguous(const at::Tensor& tensor, at::MemoryFormat format = at::MemoryFormat::Contiguous);
  at::Tensor to(const at::Tensor& tensor, c10::ScalarType type);

  // Allocates the next result that is new, or all the rest. An `out` tensor is there already.
  void result(int64_t storage_bytes = 0);
  void results();

  // The host code gives a new result other strides than the CPU's kernel does. They must leave no gaps.
  void lay_out(size_t result, c10::IntArrayRef strides);
  void lay_out_contiguously(size_t result);

  // Returns the layout of the first result: of a new one, or else of a tensor that the call writes.
  const Layout& output() const;

  void use_workspace(size_t library) {
    planned_.lines.push_back({.verb = AllocationPlan::Line::kWorkspace, .index = library});
  }

  // Returns null if the call allocates only its results.
  std::unique_ptr<const AllocationPlan> finish() &&;

 private:
  at::Tensor temporary(const Layout& layout, AllocationPlan::Line::Verb verb = AllocationPlan::Line::kTake);

  const Call& call_;
  Plan& plan_;
  AllocationPlan planned_;
  size_t next_result_ = 0;
};

// The plan must have its results, which may get other strides. This gives null if the operator's definition has no
// temporaries.
std::unique_ptr<const AllocationPlan> allocation_plan_of(const Call& call, Plan& plan);

// A plan's new results, allocated in that order.
using Outputs = c10::SmallVector<at::Tensor, 4>;
void allocate_as_planned(const AllocationPlan& planned, const Plan& plan, Stream& stream, Outputs& outputs);

}  // namespace keel::ops
