#include "collectives/peers.h"

#include <sched.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "futex/event_count.h"
#include "runtime/bytes.h"

namespace keel::collectives {
namespace {

using ranks::RankError;
using Time = std::chrono::steady_clock;

// Yielding, unlike spinning, lets the awaited rank run where there are more ranks than cores.
constexpr std::chrono::microseconds kYieldTime{300};

// A waiting rank sleeps this long between looks at whether the others are alive.
constexpr Duration kSleep{20};

// This leaves the watch time to find a deadlock.
constexpr Duration kAWhile = 2 * (ranks::Watch::kPatience + ranks::Watch::kSettling);

// There are sends and receives in each of two sets of pipes.
constexpr size_t kRoutesToAPeer = 4;

}  // namespace

// The header that precedes each board.
struct alignas(64) Peers::Head {
  EventCount changes;
  std::atomic<bool> broken;
  bool has_left;
  Time::time_point broken_at;
  std::array<char, 4000> reason;
};

Peers::Peers(Device& device, ranks::Team team, const std::function<size_t(int)>& board_size,
             const std::function<std::unique_ptr<Link>()>& connect)
    : roster_(team), timeout_(team.timeout) {
  const bool can_share = device.driver().host_addressable() && device.driver().symmetric != nullptr;
  const auto machines = team.introduce(can_share ? ranks::machine_name() : concat("alone ", team.rank));
  roster_ = static_cast<const ranks::Roster&>(team);
  for (int rank = 0; rank < team.size(); ++rank) {
    const bool same = machines[rank] == machines[team.rank];
    seats_.push_back(same ? static_cast<int>(near_.size()) : -1);
    (same ? near_ : far_).push_back(rank);
  }
  board_offset_ = sizeof(Head) + round_up((1 + (near_.size() * kRoutesToAPeer)) * sizeof(uint64_t), alignof(Head));
  const size_t size = board_offset_ + board_size(static_cast<int>(near_.size()));
  if (near_.size() > 1) {
    window_ = std::make_unique<symmetric::Window>(std::make_shared<symmetric::Region>(device, nullptr, size, 0),
                                                  team.part(near_));
    for (int seat = 0; std::cmp_less(seat, near_.size()); ++seat) {
      heads_.push_back(window_->address(seat));
    }
  } else {
    size_t room = size + alignof(Head);
    private_.reset(static_cast<std::byte*>(std::calloc(room, 1)), std::free);  // Its pages cost nothing until touched.
    void* start = private_.get();
    if (start == nullptr) {
      throw std::bad_alloc();
    }
    heads_.push_back(static_cast<std::byte*>(std::align(alignof(Head), size, start, room)));
  }
  if (!far_.empty()) {
    link_ = connect();
  }
}

Peers::~Peers() { abandon(concat(roster_.name(roster_.rank), " has left the group"), /*is_leaving=*/true); }

std::byte* Peers::board(int rank) const { return heads_[seats_[rank]] + board_offset_; }

std::atomic_ref<uint64_t> Peers::queued(int rank, const Route& route) const {
  const size_t within = (route.kind == Route::kSends ? 0 : 1) + (route.set == Link::kPipes ? 0 : 2);
  const size_t index = route.kind == Route::kCollectives ? 0 : 1 + (seats_[route.peer] * kRoutesToAPeer) + within;
  return std::atomic_ref(reinterpret_cast<uint64_t*>(&head(rank) + 1)[index]);
}

bool Peers::is_counted(const Route& route) const { return route.kind == Route::kCollectives || is_near(route.peer); }

uint64_t Peers::next_number(const Route& route) const {
  return is_counted(route) ? queued(roster_.rank, route) + 1 : 0;
}

void Peers::note_queued(const Route& route) {
  if (is_counted(route)) {
    ++queued(roster_.rank, route);
  }
}

bool Peers::has_reached(int rank, size_t offset, uint64_t value) const {
  return std::atomic_ref(*reinterpret_cast<uint64_t*>(board(rank) + offset)) >= value;
}

void Peers::publish(size_t offset, uint64_t value) const {
  std::atomic_ref(*reinterpret_cast<uint64_t*>(board(roster_.rank) + offset)).store(value);
  head(roster_.rank).changes.notify();
}

void Peers::await(std::span<const int> ranks, size_t offset, uint64_t value) {
  const auto has_come = [&](int rank) { return has_reached(rank, offset, value); };
  const auto start = Time::now();
  for (auto next = ranks.begin(); (next = std::find_if_not(next, ranks.end(), has_come)) != ranks.end();) {
    if (Time::now() - start < kYieldTime) {
      sched_yield();
      continue;
    }
    head(*next).changes.wait([&] { return has_come(*next); }, kSleep);
    std::vector<int> missing;
    for (const int rank : std::span(next, ranks.end())) {
      // Looking at the counter last means that one who does its part and then exits is not taken for lost.
      if (const std::string trouble = has_come(rank) ? "" : trouble_with(rank); !has_come(rank)) {
        if (!trouble.empty()) {
          fail_once_explained(rank, trouble);
        }
        missing.push_back(rank);
      }
    }
    if (!missing.empty()) {
      keep_waiting(missing, std::chrono::duration_cast<Duration>(Time::now() - start));
    }
    check();
  }
}

bool Peers::await_for_a_while(int rank, size_t offset, uint64_t value) {
  const auto has_come = [&] { return has_reached(rank, offset, value); };
  for (const auto start = Time::now(); !has_come();) {
    const auto waited = std::chrono::duration_cast<Duration>(Time::now() - start);
    if (waited > kAWhile || broken() || !trouble_with(rank).empty() || ranks::stopped_waiting_for_ranks()) {
      return false;
    }
    if (roster_.watch != nullptr && t_current_call != nullptr) {
      ranks::Waiting waiting = describe_wait({&rank, 1}, waited);
      waiting.can_give_way = true;
      if (roster_.watch->check_for_deadlock(waiting)) {
        std::fputs(concat("\nkeel: note: the ranks go on only because a small send ends before its receive. NCCL does "
                          "not promise that, and a larger one or a network may hang.\n",
                          waiting.describe(), "\n")
                       .c_str(),
                   stderr);
        return false;
      }
    }
    head(rank).changes.wait(has_come, kSleep);
  }
  return true;
}

void Peers::keep_waiting(std::span<const int> missing, Duration waited) {
  if (waited > timeout_.load()) {
    fail(concat(roster_.name(missing), " did not arrive within ", timeout_.load().count(), " ms"));
  }
  if (ranks::stopped_waiting_for_ranks()) {
    fail(concat(roster_.name(roster_.rank), " is exiting"));
  }
  if (roster_.watch != nullptr && t_current_call != nullptr) {
    if (const auto report = roster_.watch->check_for_deadlock(describe_wait(missing, waited))) {
      fail(*report);
    }
  }
}

ranks::Waiting Peers::describe_wait(std::span<const int> missing, Duration waited) const {
  ranks::Waiting waiting{.roster = roster_,
                         .call = t_current_call->call,
                         .stream = t_current_call->stream,
                         .waited = waited,
                         .is_optional = t_current_call->route.kind == Route::kReceives};
  for (const int rank : missing) {
    const bool has_queued = queued(rank, t_current_call->route.mirrored(roster_.rank)) >= t_current_call->number;
    waiting.missing.push_back({.rank = rank, .has_queued = has_queued});
  }
  return waiting;
}

void Peers::fail_once_explained(int rank, const std::string& trouble) {
  const bool has_left = !head(rank).broken || head(rank).has_left;
  if (!has_left || t_current_call == nullptr || broken()) {
    fail(trouble);
  }
  if (const auto reason = ranks::departure(describe_wait({&rank, 1}, {}), trouble)) {
    fail(*reason);
  }
}

std::string Peers::trouble_with(int rank) const {
  const bool is_alive = !window_ || window_->alive(seats_[rank]);
  if (const Head& theirs = head(rank); theirs.broken) {
    // Where there is a watch, it gives the head start.
    const bool may_be_exiting = roster_.watch == nullptr && theirs.has_left && is_alive &&
                                Time::now() - theirs.broken_at < ranks::Watch::kTimeToExit;
    return may_be_exiting ? "" : theirs.reason.data();
  }
  return is_alive ? "" : concat(roster_.name(rank), " has exited or been killed");
}

void Peers::transfer(Link::Lane lane, std::span<const Link::Message<Source>> sends,
                     std::span<const Link::Message<Target>> receives) {
  try {
    link_->transfer(lane, sends, receives, timeout_);
  } catch (const RankError& error) {
    // A far rank may have hung up because of a near one, which is then the better answer.
    for (const int rank : near_) {
      if (const std::string trouble = trouble_with(rank); !trouble.empty()) {
        fail(trouble);
      }
    }
    fail(error.what());
  }
}

void Peers::abandon(const std::string& reason, bool is_leaving) noexcept {
  const std::scoped_lock lock(abandon_mutex_);
  if (Head& mine = head(roster_.rank); !mine.broken) {
    std::snprintf(mine.reason.data(), mine.reason.size(), "%s", reason.c_str());
    mine.has_left = is_leaving;
    mine.broken_at = Time::now();
    mine.broken = true;
    if (link_) {
      link_->close();
    }
  }
}

void Peers::fail(const std::string& reason) {
  abandon(reason);
  throw RankError(head(roster_.rank).reason.data());
}

void Peers::check() const {
  if (broken()) {
    throw RankError(head(roster_.rank).reason.data());
  }
}

bool Peers::broken() const { return head(roster_.rank).broken; }

}  // namespace keel::collectives
