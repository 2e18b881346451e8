// The list of observers, with toy observers and real streams.

#include <thread>

#include "commands/synchronize.h"
#include "commands/work.h"
#include "support.h"

namespace keel::test {
namespace {

class Toy final : public Observer {
 public:
  using Action = std::function<void(Submission&)>;

  Toy(Position position, Action action) : Observer(position), action_(std::move(action)) { add_observer(*this); }
  ~Toy() override { remove_observer(*this); }

  void observe(Submission& submission) override { action_(submission); }

 private:
  Action action_;
};

class Observers : public ::testing::Test {
 protected:
  Task counting_task() {
    return {
        {.name = "count"}, Task::kDevice, {}, [this](const Submission& at) { at.stream().call([this] { ++runs; }); }};
  }

  std::atomic<int> runs{0};
  Device device{host_driver(), options(kMiB), 0};
};

TEST_F(Observers, SeeACommandInTheOrderOfTheirPositions) {
  std::string order;
  const auto noting = [&](char name) {
    return [&order, name](Submission& submission) {
      order += name;
      submission.proceed();
      order += name;
    };
  };
  {
    const Toy last(Observer::kProfiler, noting('c'));
    const Toy first(Observer::kCapture, noting('a'));
    const Toy second(Observer::kCapture, noting('b'));
    enqueue(device.stream(0), counting_task());
  }
  device.drain();
  EXPECT_EQ(order, "abccba");
  EXPECT_EQ(runs, 1);
  EXPECT_FALSE(has_observers());
}

TEST_F(Observers, GetTheirNoteOfARecordBackAtEachWait) {
  std::vector<int> notes;
  const Toy toy(Observer::kRaces, [&](Submission& submission) {
    if (submission.kind() == Command::kRecord) {
      submission.as<RecordEvent>().record.add_note(submission.stream().id());
    } else if (submission.kind() == Command::kWait) {
      notes.push_back(*submission.as<WaitEvent>().record.note<int>());
    } else if (const EventRecord* record = submission.as<HostWait>().record) {
      notes.push_back(*record->note<int>());
    }
    submission.proceed();
  });
  ProgramEvent event(device, /*timing=*/false);
  event.record(device.stream(2));
  wait_stream(device.stream(0), device.stream(3));
  event.block(device.stream(1));
  event.synchronize();
  EXPECT_EQ(notes, std::vector({3, 2, 2}));
}

TEST_F(Observers, MayComeAndGoWhileOtherThreadsSubmit) {
  Toy toy(Observer::kProfiler, [](Submission& submission) { submission.proceed(); });
  {
    const std::jthread launcher([this] {
      for (int launch = 0; launch < 5000; ++launch) {
        enqueue(device.stream(1), counting_task());
      }
    });
    for (int round = 0; round < 2000; ++round) {
      remove_observer(toy);
      add_observer(toy);
    }
  }
  device.drain();
  EXPECT_EQ(runs, 5000);
}

}  // namespace
}  // namespace keel::test
