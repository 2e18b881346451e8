// The smallest observer: it lists the kinds of the commands that it sees. Tests use it, and a new one can start from
// it.

#include <pybind11/stl.h>

#include "commands/command.h"
#include "python/bindings.h"

namespace keel::python {
namespace {

class CommandLog final : public Observer {
 public:
  CommandLog() : Observer(kProfiler) {}

  void observe(Submission& submission) override {
    static constexpr std::array kNames{"launch",          "copy",          "fill",        "collective", "delay",
                                       "record",          "wait",          "host_wait",   "allocate",   "free",
                                       "uninitialize",    "record_stream", "empty_cache", "capture",    "rendezvous",
                                       "host_collective", "expose_signals"};
    static_assert(kNames.size() == Command::kKinds);
    {
      const std::scoped_lock lock(mutex_);
      seen_.emplace_back(kNames.at(submission.kind()), submission.command().is_keel_only);
    }
    submission.proceed();
  }

  auto take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(seen_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<std::pair<const char*, bool>> seen_;
};

}  // namespace

void bind_command_log(pybind11::module_& module) {
  static auto* const log = new CommandLog;
  module.def("start_command_log", [] { add_observer(*log); });
  module.def("stop_command_log", [] {
    remove_observer(*log);
    return log->take();
  });
}

}  // namespace keel::python
