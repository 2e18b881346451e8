#pragma once

#include <mutex>

#include "collectives/link.h"
#include "ranks/watch.h"
#include "symmetric/window.h"

namespace keel::collectives {

// One of the sequences of operations that are matched with another rank's, in order.
struct Route {
  enum Kind : uint8_t { kCollectives, kSends, kReceives };

  // Returns the same route as the peer sees it.
  Route mirrored(int rank) const {
    return kind == kCollectives ? *this : Route{.kind = kind == kSends ? kReceives : kSends, .peer = rank, .set = set};
  }

  auto operator<=>(const Route&) const = default;

  Kind kind = kCollectives;
  int peer = 0;
  Link::Lane set = Link::kPipes;  // Sends and receives use this set of pipes.
};

// The operation that a thread is carrying out, for the reports of its waits.
struct CurrentCall {
  ranks::Call call;
  const Stream* stream;
  Route route;
  uint64_t number;  // Peers::next_number() gave this number.
};

inline constinit thread_local const CurrentCall* t_current_call = nullptr;

// A group's other ranks as its collectives see them. Each near one has a board of shared memory, which only it writes
// to, waking its readers when it does. The far ones are behind a link.
class Peers {
 public:
  // All ranks call this together. `connect` is called, on every rank, only if some are far.
  Peers(Device& device, ranks::Team team, const std::function<size_t(int near)>& board_size,
        const std::function<std::unique_ptr<Link>()>& connect);
  Peers(const Peers&) = delete;
  Peers& operator=(const Peers&) = delete;
  ~Peers();

  const ranks::Roster& roster() const { return roster_; }

  // This rank is one of the near, and a seat is a place among them.
  const std::vector<int>& near() const { return near_; }
  const std::vector<int>& far() const { return far_; }
  bool is_near(int rank) const { return seats_[rank] >= 0; }
  int seat(int rank) const { return seats_[rank]; }

  std::byte* board(int rank) const;

  // Numbers the operations on a route from 1. Call note_queued() only once the operation is on its stream, since the
  // others then take it that this rank's host can do no more about it.
  uint64_t next_number(const Route& route) const;
  void note_queued(const Route& route);

  // Stores to a counter on this rank's board, and wakes those who await it.
  void publish(size_t offset, uint64_t value) const;

  bool has_reached(int rank, size_t offset, uint64_t value) const;

  // Waits until that counter on each of these ranks' boards has reached the value.
  void await(std::span<const int> ranks, size_t offset, uint64_t value);

  // This is for a wait that a chip probably would not make. It returns false after about a second, or as soon as the
  // ranks are seen to be deadlocked otherwise, which gets a note.
  bool await_for_a_while(int rank, size_t offset, uint64_t value);

  void transfer(Link::Lane lane, std::span<const Link::Message<Source>> sends,
                std::span<const Link::Message<Target>> receives);

  void set_timeout(Duration timeout) { timeout_ = timeout; }

  // Only the first reason is kept. fail() also throws it, as does check() from then on.
  void abandon(const std::string& reason, bool is_leaving = false) noexcept;
  [[noreturn]] void fail(const std::string& reason);
  void check() const;
  bool broken() const;

 private:
  struct Head;

  Head& head(int rank) const { return *reinterpret_cast<Head*>(heads_[seats_[rank]]); }
  std::string trouble_with(int rank) const;
  bool is_counted(const Route& route) const;
  std::atomic_ref<uint64_t> queued(int rank, const Route& route) const;
  void keep_waiting(std::span<const int> missing, Duration waited);
  ranks::Waiting describe_wait(std::span<const int> missing, Duration waited) const;
  void fail_once_explained(int rank, const std::string& trouble);

  ranks::Roster roster_;
  std::atomic<Duration> timeout_;
  std::vector<int> near_;
  std::vector<int> far_;
  std::vector<int> seats_;
  size_t board_offset_ = 0;                    // The head and the counts of queued operations come first.
  std::vector<std::byte*> heads_;              // The index is a seat.
  std::unique_ptr<symmetric::Window> window_;  // It is null if no other rank is near.
  std::shared_ptr<std::byte> private_;         // In that case this is the board.
  std::unique_ptr<Link> link_;
  std::mutex abandon_mutex_;
};

}  // namespace keel::collectives
