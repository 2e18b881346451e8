#include "symmetric/window.h"

#include <ranges>
#include <thread>
#include <utility>

#include "ranks/watch.h"
#include "runtime/process.h"

namespace keel::symmetric {
namespace {

using ranks::Duration;
using ranks::RankError;

// The program's own kernels may change a word of the pad, and wake nobody, so a wait for one polls.
constexpr std::chrono::microseconds kYieldTime{200};
constexpr std::chrono::milliseconds kLongestSleep{2};

// Describes what the ranks must agree on.
std::string describe(const Region& region) {
  return concat(region.buffer_size(), " bytes with a signal pad of ", region.pad_size());
}

void check_agreement(const Region& region, const ranks::Team& team, const std::vector<std::string>& all) {
  const auto size_of = [&](int rank) { return all[rank].substr(0, all[rank].find('\n')); };
  for (int rank = 1; rank < team.size(); ++rank) {
    if (size_of(rank) != size_of(0)) {
      throw RankError("a rendezvous needs the same size on every rank, but ", team.name(0), " has ", size_of(0),
                      " and ", team.name(rank), " has ", size_of(rank));
    }
    if (all[rank] != all[0] && (region.device().driver().capabilities & KEEL_SYMMETRIC_ACROSS_MACHINES) == 0) {
      throw RankError("symmetric memory needs all ranks on one machine, but ", team.name(0), " and ", team.name(rank),
                      " are on different machines (or have different users or network namespaces)");
    }
  }
}

}  // namespace

// The payload of one queued wait.
struct Window::Wait {
  // Runs on the driver's thread, again and again.
  static int32_t keep_waiting(const void* payload, uint64_t waited_ms) noexcept {
    const Wait& wait = *static_cast<const Wait*>(payload);
    const std::string reason = wait.reason_to_stop(Duration(waited_ms));
    if (!reason.empty()) {
      wait.window->failed_ = true;
      wait.stream->fail(std::make_exception_ptr(RankError(wait.call.name, " on symmetric memory failed: ", reason)));
    }
    return reason.empty() ? 1 : 0;
  }

  std::string reason_to_stop(Duration waited) const {
    const ranks::Roster& roster = window->roster_;
    ranks::Waiting waiting{.roster = roster, .call = call, .stream = stream, .waited = waited};
    std::vector<int> missing;
    for (int rank = first; rank <= last; ++rank) {
      // Looking at the word second means that one who signals and then exits is not taken for lost.
      if (const bool alive = window->alive(rank); (rank != roster.rank || first == last) && !has_come(rank)) {
        if (!alive) {
          ranks::Waiting for_it = waiting;
          for_it.missing = {{.rank = rank}};
          if (const auto reason = ranks::departure(for_it, concat(roster.name(rank), " has exited or been killed"))) {
            return *reason;
          }
        }
        missing.push_back(rank);
        waiting.missing.push_back({.rank = rank});
      }
    }
    if (ranks::stopped_waiting_for_ranks()) {
      return "this process is exiting";
    }
    if (waited < timeout && !(after_first && window->failed_)) {
      return roster.watch != nullptr ? roster.watch->check_for_deadlock(widened(std::move(waiting))).value_or("") : "";
    }
    return concat(missing.empty() ? "the signal" : roster.name(missing), " did not arrive within ", timeout.count(),
                  " ms");
  }

  // A word of the program's may be set by any rank, whichever is expected to. This one comes last, for the report.
  ranks::Waiting widened(ranks::Waiting waiting) const {
    if (how == KEEL_AWAIT_EQUAL && !waiting.missing.empty() && waiting.waited >= ranks::Watch::kPatience) {
      waiting.needs_all = false;
      for (int step = 1; step <= waiting.roster.size(); ++step) {
        if (const int rank = (waiting.roster.rank + step) % waiting.roster.size();
            rank != first && window->alive(rank)) {
          waiting.missing.push_back({.rank = rank});
        }
      }
    }
    return waiting;
  }

  bool has_come(int rank) const {
    if (pad_word != nullptr) {
      return std::atomic_ref(*pad_word) == value;
    }
    if (window->readable_ == nullptr) {
      return false;
    }
    auto* word = reinterpret_cast<uint64_t*>(window->readable_ + offset) + (rank - first);
    const uint64_t seen = std::atomic_ref(*word);
    return how == KEEL_AWAIT_EQUAL ? seen == value : seen >= value;
  }

  const Window* window;
  Stream* stream;
  ranks::Call call;
  size_t offset;
  KeelAwait how = KEEL_AWAIT_TAKE;
  uint64_t value = 1;
  int first;                 // The word is this rank's.
  int last;                  // A barrier has yet to wait for those up to here, whose words follow.
  bool after_first = false;  // This is not the barrier's first wait.
  Duration timeout;
  uint32_t* pad_word = nullptr;  // If it is set, the wait is for this word to have the value.
};

Window::Window(std::shared_ptr<Region> region, ranks::Team team) : region_(std::move(region)), roster_(team) {
  if (!team.meet) {
    roster_.cards.resize(roster_.size());
    return;
  }
  check_agreement(*region_, team, team.introduce(describe(*region_) + "\n" + ranks::machine_name()));
  roster_ = static_cast<const ranks::Roster&>(team);
  Device& device = region_->device();
  team.lend([&](const KeelTeam& lent) {
    device.driver().check(
        region_->calls().window_open(device.handle(), &lent, region_->data(), region_->size(), &handle_),
        "window_open");
  });
  readable_ = device.driver().host_addressable() ? region_->data() : nullptr;
}

Window::~Window() {
  if (!process::forked() && !is_alone()) {
    drain_quietly(region_->device());
    region_->calls().window_close(handle_);
  }
}

std::byte* Window::address(int rank) const {
  return is_alone() ? region_->data() : static_cast<std::byte*>(region_->calls().window_address(handle_, rank));
}

void Window::put(Stream& stream, int rank, size_t offset, const void* from, size_t size) const {
  if (size != 0) {
    stream.enqueue([&] { return region_->calls().put(stream.handle(), handle_, rank, offset, from, size); }, "put");
  }
}

void Window::get(Stream& stream, int rank, size_t offset, void* to, size_t size) const {
  if (size != 0) {
    stream.enqueue([&] { return region_->calls().get(stream.handle(), handle_, rank, offset, to, size); }, "get");
  }
}

void Window::set_word(Stream& stream, int rank, size_t offset, uint64_t value) const {
  signal(stream, rank, offset, KEEL_SIGNAL_SET, value);
}

void Window::wait_for_word(Stream& stream, ranks::Call call, int rank, size_t offset, uint64_t value) const {
  queue({.window = this,
         .stream = &stream,
         .call = call,
         .offset = offset,
         .how = KEEL_AWAIT_EQUAL,
         .value = value,
         .first = rank,
         .last = rank,
         .timeout = {}});
}

// There are as many channels as PyTorch fits in the pad.
int Window::channels() const { return static_cast<int>(region_->pad_size() / sizeof(uint32_t) / roster_.size()); }

void Window::put_signal(Stream& stream, int rank, int channel) const {
  signal(stream, rank, counter(channel, roster_.rank), KEEL_SIGNAL_ADD, 1);
}

void Window::wait_signal(Stream& stream, ranks::Call call, int rank, int channel, Duration timeout) const {
  queue({.window = this,
         .stream = &stream,
         .call = call,
         .offset = counter(channel, rank),
         .first = rank,
         .last = rank,
         .timeout = timeout});
}

void Window::barrier(Stream& stream, ranks::Call call, int channel, Duration timeout) const {
  for (int rank = 0; rank < roster_.size(); ++rank) {
    if (rank != roster_.rank) {
      put_signal(stream, rank, channel);
    }
  }
  for (int rank = 0, waits = 0; rank < roster_.size(); ++rank) {
    if (rank != roster_.rank) {
      queue({.window = this,
             .stream = &stream,
             .call = call,
             .offset = counter(channel, rank),
             .first = rank,
             .last = roster_.size() - 1,
             .after_first = waits++ != 0,
             .timeout = timeout});
    }
  }
}

bool Window::can_signal_in_pad() const {
  return readable_ != nullptr &&
         std::ranges::all_of(std::views::iota(0, roster_.size()), [&](int rank) { return address(rank) != nullptr; });
}

size_t Window::pad_word(int channel, int sender) const {
  return region_->pad_offset() + (sizeof(uint32_t) * ((static_cast<size_t>(channel) * roster_.size()) + sender));
}

void Window::put_signal_in_pad(Stream& stream, ranks::Call call, int rank, int channel, Duration timeout,
                               OnStray on_stray) const {
  flip_pad_word({.window = this,
                 .stream = &stream,
                 .call = call,
                 .offset = 0,
                 .value = 0,
                 .first = rank,
                 .last = rank,
                 .timeout = timeout},
                rank, roster_.rank, channel, std::move(on_stray));
}

void Window::wait_signal_in_pad(Stream& stream, ranks::Call call, int rank, int channel, Duration timeout,
                                OnStray on_stray) const {
  flip_pad_word({.window = this,
                 .stream = &stream,
                 .call = call,
                 .offset = 0,
                 .value = 1,
                 .first = rank,
                 .last = rank,
                 .timeout = timeout},
                roster_.rank, rank, channel, std::move(on_stray));
}

// Returns false if the wait is to end.
bool Window::pause(Wait& wait, std::chrono::nanoseconds waited) {
  if (waited < kYieldTime) {
    std::this_thread::yield();
  } else if (Wait::keep_waiting(&wait, waited / Duration(1)) != 0) {
    std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 8, kLongestSleep));
  } else {
    return false;
  }
  return true;
}

// The channel's counter has the puts that have begun and have not been taken, which tells their values from others.
// Each side reads the two in the order that lets neither miss a stray value.
void Window::flip_pad_word(Wait wait, int owner, int sender, int channel, OnStray on_stray) const {
  const size_t offset = pad_word(channel, sender);
  wait.timeout = wait.timeout > Duration::zero() ? wait.timeout : roster_.timeout;
  wait.pad_word = reinterpret_cast<uint32_t*>(address(owner) + offset);
  wait.after_first = true;
  auto* const count = reinterpret_cast<uint64_t*>(address(owner) + counter(channel, sender));
  wait.stream->call([=, on_stray = std::move(on_stray)]() mutable {
    const std::atomic_ref word(*wait.pad_word);
    const std::atomic_ref puts(*count);
    const auto note_stray = [&](uint32_t value) {
      if (on_stray) {
        std::exchange(on_stray, {})(owner, offset, value);
      }
    };
    const bool is_put = wait.value == 0;
    if (const uint32_t seen = is_put && puts == 0 ? word.load() : 0; seen != 0) {
      note_stray(seen);
    }
    puts += static_cast<uint64_t>(is_put);
    for (const auto start = std::chrono::steady_clock::now();;) {
      uint32_t seen = word;
      const bool is_stray = seen > 1 || (!is_put && seen == 1 && puts == 0);
      if (is_stray) {
        note_stray(seen);
      }
      if (seen == wait.value && word.compare_exchange_strong(seen, 1 - seen)) {
        puts -= static_cast<uint64_t>(!is_put && !is_stray);
        return;
      }
      if (!pause(wait, std::chrono::steady_clock::now() - start)) {
        return;
      }
    }
  });
}

void Window::check_rank(int64_t rank) const {
  if (rank < 0 || rank >= roster_.size()) {
    throw Error("peer ", rank, " is out of range: the group has ranks 0 to ", roster_.size() - 1);
  }
}

void Window::check_channel(int channel) const {
  if (channel < 0 || channel >= channels()) {
    throw Error("channel ", channel, " is out of range: a signal pad of ", region_->pad_size(), " bytes has ",
                channels(), " channels for ", roster_.size(), " ranks");
  }
}

size_t Window::counter(int channel, int sender) const {
  return region_->counters_offset() + (sizeof(uint64_t) * ((static_cast<size_t>(channel) * roster_.size()) + sender));
}

void Window::signal(Stream& stream, int rank, size_t offset, KeelSignal how, uint64_t value) const {
  stream.enqueue([&] { return region_->calls().signal(stream.handle(), handle_, rank, offset, how, value); }, "signal");
}

void Window::queue(Wait wait) const {
  wait.timeout = wait.timeout > Duration::zero() ? wait.timeout : roster_.timeout;
  const KeelPatience patience{.keep_waiting = Wait::keep_waiting, .payload = &wait, .size = sizeof(wait)};
  wait.stream->enqueue(
      [&] {
        return region_->calls().wait(wait.stream->handle(), handle_, wait.offset, wait.how, wait.value, &patience);
      },
      "wait");
}

}  // namespace keel::symmetric
