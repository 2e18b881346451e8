#pragma once

#include <variant>

#include "device/capture.h"
#include "ops/record.h"

namespace keel::ops {

// Gives torch.accelerator.Graph an implementation for the device.
void register_graphs();

// Captured launch records and copies. A replay runs them on one stream in the order of their capture, which respects
// every fork and join, and makes any reuse of the graph's memory safe.
class Graph final : public Capture {
 public:
  using Capture::Capture;

  // `generator` is undefined unless the operator is random.
  void add_launch(Stream& stream, PlanRef plan, const Record& record, at::Generator generator);
  void add_copy(Stream& stream, void* to, const void* from, size_t bytes, KeelCopyKind kind) override;
  void add_accesses(std::string_view op, std::span<const sanitizer::Operand> operands) override;
  void keep(c10::Storage storage) override;

  void replay(Stream& stream) const;

  // A line for each step.
  void describe(std::ostream& out) const;

 private:
  struct Launch {
    PlanRef plan;
    Record record;
  };

  struct Copy {
    void* to;
    const void* from;
    size_t bytes;
    KeelCopyKind kind;
  };

  using Steps = std::vector<std::variant<Launch, Copy>>;

  static void run_all(const Steps& steps, std::span<const RandomState> random, Stream& stream) noexcept;
  void submit_each(std::span<const RandomState> random, Stream& stream) const;

  // Queued replays share the steps. The rest may hold Python objects, which a worker must not drop.
  const std::shared_ptr<Steps> steps_ = std::make_shared<Steps>();
  std::vector<at::Generator> generators_;  // One for each random launch.
  std::vector<c10::Storage> kept_;
  std::vector<std::pair<std::string, std::vector<sanitizer::Operand>>> accesses_;
};

}  // namespace keel::ops
