#include "distributed/group.h"

#include <c10/util/Exception.h>

#include <list>

#include "core/backend.h"
#include "runtime/process.h"

namespace keel::distributed {
namespace {

using Events = std::vector<std::shared_ptr<Event>>;

// The communicator of a group that is gone, kept until the jobs that are queued behind other work have failed.
struct RetiredCommunicator {
  std::unique_ptr<collectives::Communicator> communicator;
  Events events;
};

struct Registry {
  std::mutex mutex;
  std::vector<std::weak_ptr<Group>> groups;
  std::list<RetiredCommunicator> leftovers;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

bool (*g_is_handling_ctrl_c)() = [] { return false; };

void drop_finished_leftovers() {
  std::list<RetiredCommunicator> leftovers;  // They are destroyed without the lock, since that may wait.
  std::unique_lock lock(registry().mutex);
  leftovers.swap(registry().leftovers);
  without_lock(lock, [&] {
    leftovers.remove_if(
        [](const RetiredCommunicator& left) { return std::ranges::all_of(left.events, &Event::finished); });
  });
  registry().leftovers.splice(registry().leftovers.end(), leftovers);
}

std::exception_ptr failure_of(const char* name, const std::exception& error) {
  return std::make_exception_ptr(
      C10_BUILD_ERROR(DistBackendError, c10::str("keel: ", name, " failed: ", error.what())));
}

}  // namespace

std::shared_ptr<Group> Group::create(const ranks::Team& team,
                                     const std::function<std::unique_ptr<collectives::Link>()>& connect,
                                     bool follows_nccl) {
  drop_finished_leftovers();
  try {
    auto group = std::make_shared<Group>(std::make_unique<collectives::Communicator>(
                                             backend::device(backend::current_device()), team, connect, follows_nccl),
                                         follows_nccl);
    const std::scoped_lock lock(registry().mutex);
    std::erase_if(registry().groups, std::mem_fn(&std::weak_ptr<Group>::expired));
    registry().groups.push_back(group);
    return group;
  } catch (const ranks::RankError& error) {
    std::rethrow_exception(failure_of("creating a process group", error));
  }
}

std::vector<std::shared_ptr<Group>> Group::all() {
  std::vector<std::shared_ptr<Group>> alive;
  const std::scoped_lock lock(registry().mutex);
  for (const auto& group : registry().groups) {
    if (auto held = group.lock()) {
      alive.push_back(std::move(held));
    }
  }
  return alive;
}

bool Group::posts_sends() { return !backend::has_host_driver(); }

void Group::ask_about_ctrl_c(bool (*is_handling)()) { g_is_handling_ctrl_c = is_handling; }

Group::~Group() {
  if (process::forked()) {
    communicator_.release();  // NOLINT(bugprone-unused-return-value): its memory is not mapped in a child.
    return;
  }
  const Uninterruptible uninterruptible;
  Events events = last_events(/*receives_too=*/true);
  try {
    if (!peers().broken()) {
      flush_unless_interrupted();
    }
    leave(" has left the group");
    // A job that is running notices within a slice or two.
    int slices = 10;
    wait_until([&] { return std::ranges::all_of(events, &Event::wait_briefly) || --slices == 0; });
    if (slices == 0) {
      const std::scoped_lock lock(registry().mutex);
      registry().leftovers.push_back({.communicator = std::move(communicator_), .events = std::move(events)});
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed device runs nothing any more.
  }
  for (const auto& [lane, state] : lanes_) {
    for (const auto& [device, stream] : state.streams) {
      stream->device().return_stream(*stream);
    }
  }
}

Stream& Group::own_stream(int device, Lane lane) {
  const std::scoped_lock lock(mutex_);
  auto& streams = lanes_[lane].streams;
  return streams.contains(device) ? *streams[device]
                                  : *streams.emplace(device, &backend::device(device).lease_stream()).first->second;
}

bool Group::has_own_stream(int device, Lane lane) {
  const std::scoped_lock lock(mutex_);
  return lanes_.contains(lane) && lanes_.at(lane).streams.contains(device);
}

void Group::queue(Stream& stream, Lane lane, std::optional<collectives::Route> route, ranks::Call call, Job job) {
  try {
    peers().check();
  } catch (const ranks::RankError& error) {
    process::note_failure_raised();
    std::rethrow_exception(failure_of(call.name, error));
  }
  std::unique_lock lock(mutex_);
  LaneState& state = lanes_[lane];
  lock.unlock();

  const std::scoped_lock turn(state.turn);
  if (state.last) {
    stream.wait(*state.last);
  }
  if (posts_sends() && route && route->kind == Lane::kReceives) {
    std::ranges::for_each(last_sends(), [&](const auto& sent) { stream.wait(*sent); });
  }
  const collectives::CurrentCall current{.call = call,
                                         .stream = &stream,
                                         .route = route.value_or(Lane()),
                                         .number = route ? peers().next_number(*route) : UINT64_MAX};
  stream.call([&communicator = *communicator_, &stream, current, job = std::move(job)] {
    collectives::t_current_call = &current;
    try {
      if (process::exiting()) {
        communicator.peers().fail("this process is exiting");  // Kernels are being skipped, so the data would be wrong.
      }
      job(communicator);
    } catch (const std::exception& error) {
      communicator.peers().abandon(error.what());
      stream.fail(failure_of(current.call.name, error));
    }
    collectives::t_current_call = nullptr;
  });
  if (route) {
    peers().note_queued(*route);
  }
  const Uninterruptible uninterruptible;
  std::shared_ptr<Event> done = stream.device().record(stream);
  lock.lock();
  state.last = std::move(done);
  state.interrupts = process::interrupts();
}

void Group::flush() {
  std::ranges::for_each(last_events(/*receives_too=*/false), &Event::wait);
  wait_until([this] { return await_posts_briefly(); });
}

bool Group::await_posts_briefly() {
  return communicator_->pipes().await_posts_briefly() &&
         communicator_->pipes(collectives::Link::kPairPipes).await_posts_briefly();
}

std::vector<std::shared_ptr<Event>> Group::last_sends() {
  Events events;
  const std::scoped_lock lock(mutex_);
  for (const auto& [lane, state] : lanes_) {
    if (state.last && lane.kind == Lane::kSends) {
      events.push_back(state.last);
    }
  }
  return events;
}

void Group::flush_unless_interrupted() {
  std::unique_lock lock(mutex_);
  const bool was_given_up = std::ranges::any_of(lanes_, [](const auto& lane) {
    return lane.second.last && lane.second.interrupts != process::interrupts() && !lane.second.last->finished();
  });
  lock.unlock();
  const bool is_done =
      std::ranges::all_of(last_events(/*receives_too=*/false), &Event::finished) && await_posts_briefly();
  if (!was_given_up && !is_done && !g_is_handling_ctrl_c()) {
    flush();
  }
}

Events Group::last_events(bool receives_too) {
  Events events;
  const std::scoped_lock lock(mutex_);
  for (const auto& [lane, state] : lanes_) {
    if (state.last && (receives_too || lane.kind != Lane::kReceives)) {
      events.push_back(state.last);
    }
  }
  return events;
}

void Group::leave(const char* how, bool is_abort) {
  peers().abandon(concat(peers().roster().name(peers().roster().rank), how), /*is_leaving=*/!is_abort);
}

}  // namespace keel::distributed
