#pragma once

#include <torch/csrc/distributed/c10d/Work.hpp>

#include "commands/synchronize.h"

namespace keel::distributed {

// The end of one operation on its stream. It holds the operation's tensors until the program has waited for it.
class Completion {
 public:
  Completion(Stream& stream, std::vector<at::Tensor> tensors);
  Completion(const Completion&) = delete;
  Completion& operator=(const Completion&) = delete;
  ~Completion();

  Stream& stream() const { return stream_; }
  const ProgramEvent& event() const { return event_; }

  void block_current_stream();

 private:
  Stream& stream_;
  ProgramEvent event_;
  std::mutex mutex_;
  std::vector<at::Tensor> held_;
};

// As with NCCL, wait() makes the current stream wait, and the host only for a barrier or when given a time-out.
class Work final : public c10d::Work {
 public:
  Work(int rank, c10d::OpType type, std::vector<std::shared_ptr<Completion>> completions,
       std::vector<at::Tensor> results);

  bool isCompleted() override;
  bool wait(std::chrono::milliseconds timeout) override;
  void synchronize() override;
  void blockCurrentStream() override { synchronize(); }
  std::vector<at::Tensor> result() override { return results_; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;

 private:
  const std::vector<std::shared_ptr<Completion>> completions_;
  const std::vector<at::Tensor> results_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
};

}  // namespace keel::distributed
