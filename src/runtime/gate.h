#pragma once

#include <chrono>
#include <memory>

namespace keel {

class Stream;

// Blocks streams until it is opened or destroyed. Tests force an order with it.
class Gate {
 public:
  Gate() = default;
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { open(); }

  // The stream stops here, for `at_most` from when it arrives.
  void hold(Stream& stream, std::chrono::duration<double> at_most = std::chrono::hours(1));
  void open();

  // Queues a delay that uses no CPU and does not hold up the process's exit.
  static void sleep(Stream& stream, std::chrono::duration<double> duration);

  // Makes every held stream look again at whether the process is exiting.
  static void wake_all();

 private:
  std::shared_ptr<bool> open_ = std::make_shared<bool>(false);
};

}  // namespace keel
