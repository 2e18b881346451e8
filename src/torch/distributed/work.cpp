#include "distributed/work.h"

#include <c10/core/StreamGuard.h>

#include "allocators/device_allocator.h"
#include "core/backend.h"
#include "runtime/process.h"

namespace keel::distributed {

Completion::Completion(Stream& stream, std::vector<at::Tensor> tensors)
    : stream_(stream), event_(stream.device(), /*timing=*/false), held_(std::move(tensors)) {
  event_.record(stream);
}

// If nobody waited, or only through the future, the allocator has to wait before it reuses the tensors.
Completion::~Completion() {
  for (const at::Tensor& tensor : held_) {
    if (!process::forked()) {
      device_allocator().recordStream(tensor.storage().data_ptr(), backend::torch_stream(stream_));
    }
  }
}

void Completion::block_current_stream() {
  event_.block(backend::current_stream(stream_.device().index()));
  std::vector<at::Tensor> dropped;  // They outlive the lock, as dropping one may need the GIL.
  const std::scoped_lock lock(mutex_);
  dropped.swap(held_);
}

Work::Work(int rank, c10d::OpType type, std::vector<std::shared_ptr<Completion>> completions,
           std::vector<at::Tensor> results)
    : c10d::Work(rank, type), completions_(std::move(completions)), results_(std::move(results)) {}

bool Work::isCompleted() {
  return std::ranges::all_of(completions_, [](const auto& completion) { return completion->event().query(); });
}

bool Work::wait(std::chrono::milliseconds timeout) {
  synchronize();
  const auto start = std::chrono::steady_clock::now();
  for (const auto& completion : completions_) {
    if (timeout > kNoTimeout) {
      wait_until([&] {
        TORCH_CHECK_WITH(DistBackendError, std::chrono::steady_clock::now() - start <= timeout || isCompleted(),
                         "keel: ", c10d::opTypeToString(opType_), " did not finish within ", timeout.count(), " ms");
        return completion->event().wait_briefly();
      });
    }
    if (timeout > kNoTimeout || opType_ == c10d::OpType::BARRIER) {
      completion->event().synchronize();
    }
  }
  return true;
}

void Work::synchronize() {
  std::ranges::for_each(completions_, &Completion::block_current_stream);
  c10d::Work::synchronize();
}

// The future is complete at once. Whoever uses it is made to wait for an event that it records on the current stream.
c10::intrusive_ptr<c10::ivalue::Future> Work::getFuture() {
  const std::scoped_lock lock(mutex_);
  if (!future_) {
    Stream& stream =
        completions_.empty() ? backend::current_stream(backend::current_device()) : completions_.back()->stream();
    for (const auto& completion : completions_) {
      completion->event().block(stream);
    }
    const c10::StreamGuard guard(backend::torch_stream(stream));
    future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), std::vector{guard.current_device()});
    future_->markCompleted(results_);
  }
  return future_;
}

}  // namespace keel::distributed
