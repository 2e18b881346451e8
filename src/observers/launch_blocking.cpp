#include "observers/launch_blocking.h"

#include "commands/synchronize.h"
#include "commands/work.h"

namespace keel::observers {
namespace {

class LaunchBlocking final : public Observer {
 public:
  LaunchBlocking() : Observer(kLaunchBlocking) {}

  void observe(Submission& submission) override {
    submission.proceed();
    // Ranks that each send and then receive would deadlock if collectives waited.
    if (submission.kind() <= Command::kFill && submission.as<Work>().timing != Work::kOnCaller) {
      LaunchStats::count_waited(submission.as<Work>().label.name, /*was_queued=*/true);
      synchronize_for_keel(submission.stream());
    }
  }
};

}  // namespace

void start_launch_blocking() {
  static auto* const observer = new LaunchBlocking;
  add_observer(*observer);
}

}  // namespace keel::observers
