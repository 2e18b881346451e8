#include "core/run_now.h"

#include "commands/synchronize.h"
#include "core/refusal.h"

namespace keel {
namespace {

class ImmediateWork final : public Work {
 public:
  ImmediateWork(Stream& stream, const Immediate& work, c10::function_ref<void(const Submission&)> run)
      : Work(work.label), stream_(stream), work_(work), run_(run) {
    timing = work.wait == Immediate::kNone ? kQueuedFromHost : kOnCaller;
    is_continuation = work.wait == Immediate::kContinues;
    // The caller needs its kernel's results, so only a copy can be left out.
    const bool only_copies = kind == kCopy || (is_continuation && work.runner == Task::kCpu);
    if_unknown = only_copies ? IfUnknown::kRunsIfSmall : IfUnknown::kAlwaysRuns;
  }

  std::span<const Access> accesses() const override { return work_.accesses; }
  std::string_view reported_name() const override { return work_.reported_as; }

  std::shared_ptr<sanitizer::Dataflow> dataflow() const override { return work_.dataflow ? work_.dataflow() : nullptr; }

  bool run_on_device(const Submission& submission) override {
    wait_for_stream();
    if (work_.runner == Task::kDevice) {
      run_(submission);
    }
    return work_.runner == Task::kDevice;
  }

  void run_on_cpu(const Submission& submission) override { run_(submission); }

  void wait_for_stream() override {
    if (std::exchange(has_waited_, true)) {
      return;
    }
    if (work_.wait == Immediate::kNone) {
      LaunchStats::count_queued();
    } else if (work_.wait == Immediate::kContinues) {
      stream_.drain();  // New blocks are safe only in stream order, and another thread may have queued work.
    } else {
      LaunchStats::count_waited(label.name);
      // A chip may well wait before it copies from pageable memory.
      work_.wait == Immediate::kKeelOnly ? synchronize_for_keel(stream_, kind == kCopy ? "" : label.name)
                                         : synchronize(stream_);
    }
  }

 private:
  Stream& stream_;
  const Immediate& work_;
  const c10::function_ref<void(const Submission&)> run_;
  bool has_waited_ = false;
};

}  // namespace

void run_now(Stream& stream, const Immediate& work, c10::function_ref<void(const Submission&)> run) {
  if (work.wait == Immediate::kAsCudaDoes) {
    alert_synchronizing();
  } else if (work.wait == Immediate::kNone) {
    stream.device().raise_if_lost();
  }
  submit(ImmediateWork(stream, work, run), &stream);
}

}  // namespace keel
