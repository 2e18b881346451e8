#include "runtime/serial_executor.h"

#include <pthread.h>

#include <utility>

namespace keel {

SerialExecutor::SerialExecutor(const char* name)
    : thread_([this, name] {
        pthread_setname_np(pthread_self(), name);
        for (auto task = pop(); task.valid(); task = pop()) {
          std::exchange(task, {})();
        }
      }) {}

SerialExecutor::~SerialExecutor() { push({}); }

void SerialExecutor::run(const std::function<void()>& function) { post(std::cref(function)).get(); }

std::future<void> SerialExecutor::post(std::function<void()> function) {
  std::packaged_task<void()> task([function = std::move(function)]() mutable { std::exchange(function, {})(); });
  std::future<void> done = task.get_future();
  push(std::move(task));
  return done;
}

void SerialExecutor::push(std::packaged_task<void()> task) {
  const std::scoped_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  pushed_.notify_one();
}

std::packaged_task<void()> SerialExecutor::pop() {
  std::unique_lock lock(mutex_);
  pushed_.wait(lock, [this] { return !tasks_.empty(); });
  auto task = std::move(tasks_.front());
  tasks_.pop_front();
  return task;
}

}  // namespace keel
