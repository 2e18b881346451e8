#include "symmetric/peers.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace keel::symmetric {
namespace {

using Clock = std::chrono::steady_clock;

// Yielding, unlike spinning, lets the awaited rank run where there are more ranks than cores.
constexpr std::chrono::microseconds kYieldTime{300};

// Between looks at whether the others are alive.
constexpr timespec kSleep{.tv_sec = 0, .tv_nsec = 20'000'000};

}  // namespace

// What precedes each board.
struct alignas(64) Peers::Head {
  std::atomic<uint32_t> rings;
  std::atomic<uint32_t> sleepers;
  std::atomic<bool> broken;
  std::array<char, 1000> reason;
};

Peers::Peers(Device& device, const Team& team, const std::function<size_t(int)>& board_size,
             const std::function<std::unique_ptr<Link>()>& connect)
    : roster_(team), timeout_(team.timeout) {
  const bool can_share = device.driver().host_addressable() && device.driver().symmetric != nullptr;
  const auto machines = team.gather(can_share ? machine_name() : concat("alone ", team.rank));
  for (int rank = 0; rank < team.size(); ++rank) {
    const bool same = machines[rank] == machines[team.rank];
    seats_.push_back(same ? static_cast<int>(near_.size()) : -1);
    (same ? near_ : far_).push_back(rank);
  }
  const size_t size = sizeof(Head) + board_size(static_cast<int>(near_.size()));
  if (near_.size() > 1) {
    window_ = std::make_unique<Window>(std::make_shared<Region>(device, nullptr, size, 0), team.part(near_));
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

Peers::~Peers() { abandon(concat(roster_.name(roster_.rank), " has left the group")); }

std::byte* Peers::board(int rank) const { return heads_[seats_[rank]] + sizeof(Head); }

bool Peers::has_reached(int rank, size_t offset, uint64_t value) const {
  return std::atomic_ref(*reinterpret_cast<uint64_t*>(board(rank) + offset)) >= value;
}

void Peers::publish(size_t offset, uint64_t value) const {
  std::atomic_ref(*reinterpret_cast<uint64_t*>(board(roster_.rank) + offset)).store(value);
  if (Head& mine = head(roster_.rank); mine.sleepers != 0) {
    ++mine.rings;
    syscall(SYS_futex, &mine.rings, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }
}

void Peers::sleep(int rank, size_t offset, uint64_t value) const {
  Head& theirs = head(rank);
  ++theirs.sleepers;
  if (const uint32_t rings = theirs.rings; !has_reached(rank, offset, value)) {
    syscall(SYS_futex, &theirs.rings, FUTEX_WAIT, rings, &kSleep, nullptr, 0);
  }
  --theirs.sleepers;
}

void Peers::await(std::span<const int> ranks, size_t offset, uint64_t value) {
  const auto has_come = [&](int rank) { return has_reached(rank, offset, value); };
  const auto start = Clock::now();
  for (auto next = ranks.begin(); (next = std::find_if_not(next, ranks.end(), has_come)) != ranks.end();) {
    if (Clock::now() - start < kYieldTime) {
      sched_yield();
      continue;
    }
    sleep(*next, offset, value);
    std::vector<int> missing;
    for (const int rank : std::span(next, ranks.end())) {
      // Looking at the counter last means that one who does its part and then exits is not taken for lost.
      if (const std::string trouble = has_come(rank) ? "" : trouble_with(rank); !has_come(rank)) {
        trouble.empty() ? missing.push_back(rank) : fail(trouble);
      }
    }
    if (!missing.empty() && Clock::now() - start > timeout_.load()) {
      fail(concat(roster_.name(missing), " did not arrive within ", timeout_.load().count(), " ms"));
    }
    stopped_waiting_for_ranks() && !missing.empty() ? fail(concat(roster_.name(roster_.rank), " is exiting")) : check();
  }
}

std::string Peers::trouble_with(int rank) const {
  if (head(rank).broken) {
    return head(rank).reason.data();
  }
  return !window_ || window_->alive(seats_[rank]) ? "" : concat(roster_.name(rank), " has exited or been killed");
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

void Peers::abandon(const std::string& reason) noexcept {
  const std::scoped_lock lock(abandon_mutex_);
  if (Head& mine = head(roster_.rank); !mine.broken) {
    std::snprintf(mine.reason.data(), mine.reason.size(), "%s", reason.c_str());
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

}  // namespace keel::symmetric
