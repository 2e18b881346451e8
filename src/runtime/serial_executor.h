#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace keel {

// A thread that runs other threads' tasks, one at a time and in the order that they come.
class SerialExecutor {
 public:
  explicit SerialExecutor(const char* name);
  SerialExecutor(const SerialExecutor&) = delete;
  SerialExecutor& operator=(const SerialExecutor&) = delete;
  ~SerialExecutor();

  // Waits for the task, and throws what it throws.
  void run(const std::function<void()>& function);

  // Returns at once. The function is destroyed when it has run.
  std::future<void> post(std::function<void()> function);

 private:
  void push(std::packaged_task<void()> task);
  std::packaged_task<void()> pop();

  std::mutex mutex_;
  std::condition_variable pushed_;
  std::deque<std::packaged_task<void()>> tasks_;  // An empty one ends the thread.
  std::jthread thread_;
};

}  // namespace keel
