#include "distributed/group.h"

#include <c10/util/Exception.h>

#include <set>

#include "device/backend.h"
#include "runtime/process.h"

namespace keel::distributed {
namespace {

struct Registry {
  std::mutex mutex;
  std::set<Group*> groups;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

std::exception_ptr failure_of(const char* name, const std::exception& error) {
  return std::make_exception_ptr(
      C10_BUILD_ERROR(DistBackendError, c10::str("keel: ", name, " failed: ", error.what())));
}

}  // namespace

Group::Group(const symmetric::Team& team, const std::function<std::unique_ptr<symmetric::Link>()>& connect) {
  try {
    communicator_ =
        std::make_unique<symmetric::Communicator>(backend::device(backend::current_device()), team, connect);
  } catch (const symmetric::RankError& error) {
    std::rethrow_exception(failure_of("creating a process group", error));
  }
  const std::scoped_lock lock(registry().mutex);
  registry().groups.insert(this);
}

Group::~Group() {
  if (process::forked()) {
    communicator_.release();  // NOLINT(bugprone-unused-return-value): its memory is not mapped in a child.
    return;
  }
  const Uninterruptible uninterruptible;
  try {
    flush();
    leave(" has left the group");
    wait_for_lanes(/*receives_too=*/true);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed device runs nothing any more.
  }
  for (const auto& [lane, state] : lanes_) {
    for (const auto& [device, stream] : state.streams) {
      stream->device().return_stream(*stream);
    }
  }
  const std::scoped_lock lock(registry().mutex);
  registry().groups.erase(this);
}

Stream& Group::own_stream(int device, Lane lane) {
  const std::scoped_lock lock(mutex_);
  auto& streams = lanes_[lane].streams;
  return streams.contains(device) ? *streams[device]
                                  : *streams.emplace(device, &backend::device(device).lease_stream()).first->second;
}

void Group::queue(Stream& stream, Lane lane, const char* name, Task task) {
  try {
    peers().check();
  } catch (const symmetric::RankError& error) {
    std::rethrow_exception(failure_of(name, error));
  }
  const std::scoped_lock lock(mutex_);
  LaneState& state = lanes_[lane];
  if (state.last) {
    stream.wait(*state.last);
  }
  stream.call([this, &stream, name, task = std::move(task)] {
    try {
      if (process::exiting()) {
        peers().fail("this process is exiting");  // Kernels are being skipped, so the data would be wrong.
      }
      task(*communicator_);
    } catch (const std::exception& error) {
      peers().abandon(error.what());
      stream.fail(failure_of(name, error));
    }
  });
  const Uninterruptible uninterruptible;
  state.last = stream.device().record(stream);
}

void Group::flush() { wait_for_lanes(/*receives_too=*/false); }

void Group::wait_for_lanes(bool receives_too) {
  std::vector<std::shared_ptr<Event>> events;
  std::unique_lock lock(mutex_);
  for (const auto& [lane, state] : lanes_) {
    if (state.last && (receives_too || lane.kind != Lane::kReceives)) {
      events.push_back(state.last);
    }
  }
  lock.unlock();
  std::ranges::for_each(events, &Event::wait);
}

void Group::leave(const char* how) { peers().abandon(concat(peers().roster().name(peers().roster().rank), how)); }

void Group::for_each(const std::function<void(Group&)>& action) {
  const std::scoped_lock lock(registry().mutex);
  for (Group* group : registry().groups) {
    action(*group);
  }
}

}  // namespace keel::distributed
