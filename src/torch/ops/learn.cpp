#include "ops/learn.h"

#include "ops/launch_stats.h"
#include "ops/shells.h"
#include "ops/staged_record.h"

namespace keel::ops {
namespace {

class WarningWatcher final : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    warned_ = true;
    outer_->process(warning);
  }

  bool warned() const { return warned_; }

 private:
  c10::WarningHandler* outer_ = c10::WarningUtils::get_warning_handler();
  bool warned_ = false;
};

// Another library's kernel may keep a shell, or return a view of one.
void make_owners(const Call& call, const Shells& shells, const std::shared_ptr<StagedRecord>& staged) {
  using Owner = std::pair<c10::Storage, std::shared_ptr<StagedRecord>>;
  for (size_t index = 0; index < call.operands().size(); ++index) {
    if (!call.operands()[index].by_value) {
      const c10::Storage& borrowed = shells.operand(index).storage();
      borrowed.set_data_ptr_noswap(c10::DataPtr(
          borrowed.mutable_data(), new Owner(call.operands()[index].tensor->storage(), staged),
          [](void* owner) { delete static_cast<Owner*>(owner); }, c10::kCPU));
    }
  }
}

// A result that the kernel left in CPU memory, and the device tensor that it belongs in.
struct Delivery {
  at::Tensor from;
  at::Tensor to;
};

class Run {
 public:
  explicit Run(const Call& call) : call_(call), plan_(std::make_unique<Plan>(call)) {}

  Lesson finish() && {
    std::optional<Shells> shells;
    {
      const KernelScope scope;
      shells.emplace(*plan_);
      Record record(call_, *plan_, {});
      if (Staging::needed()) {
        staged_ = std::make_shared<StagedRecord>(*plan_, record, call_.stream());
        call_.stream().drain();
        LaunchStats::count_staged();
      }
      shells->bind(record.arguments());
    }
    const torch::jit::Stack& results = call_.op().foreign ? run_foreign(*shells) : run_native(*shells);
    if (staged_) {
      staged_->write_back();
      call_.stream().drain();
    }
    follow_resizes(*shells);
    Lesson lesson{.results = allocate_results(results), .plan = nullptr};
    deliver();
    if (reusable_) {
      lesson.plan = std::move(plan_);
    }
    return lesson;
  }

 private:
  // Python code may launch on this stream and wait for it, so this takes no turn.
  const torch::jit::Stack& run_foreign(Shells& shells) {
    reusable_ = false;
    make_owners(call_, shells, staged_);
    const torch::jit::Stack& results = shells.call();
    plan_->set_results(results);
    return results;
  }

  const torch::jit::Stack& run_native(Shells& shells) {
    const KernelScope scope;
    WarningWatcher watcher;
    const c10::WarningUtils::WarningHandlerGuard watching(&watcher);
    Allocations allocations(Allocations::Temporaries::kFromMalloc);
    const auto turn = call_.stream().take_turn();
    const torch::jit::Stack& results = shells.call();

    reusable_ = !watcher.warned();  // The next call must warn too, or must not if PyTorch warns once.
    plan_->set_results(results);
    auto output = plan_->outputs.begin();
    for (size_t index = 0; index < results.size(); ++index) {
      if (call_.op().returned_parameters[index] < 0) {
        for_each_tensor(results[index], [&](const at::Tensor& result) {
          output->allocation = allocations.ordinal_of(result.const_data_ptr(), output->layout.span);
          ++output;
        });
      }
    }
    return results;
  }

  void follow_resizes(const Shells& shells) {
    for (size_t index = 0; index < plan_->operands.size(); ++index) {
      Plan::Operand& operand = plan_->operands[index];
      const Call::Operand& real = call_.operands()[index];
      if (!operand.written || shells.is_intact(index)) {
        continue;
      }
      // A kernel may treat other arguments differently when it finds them resized already.
      reusable_ &= call_.op().parameters[real.parameter].is_out && call_.overlaps().empty();
      const at::Tensor& shell = shells.operand(index);
      operand.layout = Layout(shell);
      operand.resized = true;
      // The shell may still be on the block that the resize frees.
      deliveries_.push_back({.from = copy_of(shell), .to = *real.tensor});
      operand.layout.resize(*real.tensor);
    }
  }

  static at::Tensor copy_of(const at::Tensor& shell) {
    const KernelScope scope;
    return shell.storage().data_ptr().get_context() == shell.storage().data() ? shell : shell.clone();
  }

  torch::jit::Stack allocate_results(const torch::jit::Stack& results) {
    torch::jit::Stack on_device;
    auto output = plan_->outputs.begin();
    const auto allocate = [&](const at::Tensor& result) {
      at::Tensor tensor = (output++)->layout.allocate(call_.stream());
      deliveries_.push_back({.from = result, .to = tensor});
      return tensor;
    };
    for (size_t index = 0; index < results.size(); ++index) {
      on_device.push_back(call_.op().returned_parameters[index] < 0 ? map_tensors(results[index], allocate)
                                                                    : c10::IValue());
    }
    return on_device;
  }

  void deliver() {
    if (deliveries_.empty()) {
      return;
    }
    // The new blocks are safe only in stream order, and a resize or another thread may have queued work.
    call_.stream().drain();
    const KernelScope scope;
    for (const auto& [from, to] : deliveries_) {
      store_now(from, to, call_.stream());
    }
  }

  const Call& call_;
  std::unique_ptr<Plan> plan_;
  std::shared_ptr<StagedRecord> staged_;
  std::vector<Delivery> deliveries_;
  bool reusable_ = true;
};

}  // namespace

Lesson learn(const Call& call) { return Run(call).finish(); }

}  // namespace keel::ops
