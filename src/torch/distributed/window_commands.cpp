#include "distributed/window_commands.h"

#include "commands/work.h"
#include "core/backend.h"
#include "distributed/watching.h"
#include "observers/races.h"

namespace keel::distributed {
namespace {

using symmetric::Window;

void touch(RankOrdering& ordering, const Window& window, int rank, size_t offset, size_t size, bool written) {
  if (const std::byte* start = window.address(rank)) {
    ordering.accesses.push_back({.bytes = {start + offset, size}, .mode = written ? Access::kWrite : Access::kRead});
  }
}

std::optional<RankOrdering::Word> word_at(const Window& window, int rank, size_t offset, uint64_t value) {
  const std::byte* start = window.address(rank);
  return start != nullptr ? std::optional<RankOrdering::Word>({.address = start + offset, .value = value})
                          : std::nullopt;
}

uint64_t signals_on(const Window& window, uint64_t channel, uint64_t from, uint64_t to) {
  return channel_of({window.roster().id, channel, from, to});
}

void give(RankOrdering& ordering, const Window& window, int rank, int channel) {
  ordering.gives.push_back(signals_on(window, channel, window.roster().rank, rank));
}

void take(RankOrdering& ordering, const Window& window, int rank, int channel) {
  ordering.takes.push_back({.channel = signals_on(window, channel, rank, window.roster().rank),
                            .from = {window.roster().cards[rank].clock_log}});
}

size_t size_of(const Access& plain) { return plain.bytes.end() - plain.bytes.begin(); }

sanitizer::Use use_here(const Window& window, const char* name, bool written) {
  return {.moment = {.actor = backend::current_stream(window.region().device().index()).actor(), .time = 0},
          .op = name,
          .place = SourceLocation::here(),
          .written = written};
}

void report_use(sanitizer::Report::Kind kind, const sanitizer::Use& use, std::string bytes) {
  observers::report({.kind = kind, .first = use, .second = use, .allocation = {}, .symmetric_bytes = std::move(bytes)},
                    target().name, /*is_repeat=*/true);
}

}  // namespace

void WindowCommands::report_misplaced(int64_t rank, size_t offset, size_t size, bool is_put) const {
  const size_t pad = window_->region().pad_offset();
  report_use(sanitizer::Report::Kind::kMisplaced, use_here(*window_, name_, is_put),
             concat("the view starts at byte ",
                    offset < pad ? concat(offset, " of its buffer") : concat(offset - pad, " of the signal pad"),
                    ", and bytes 0 to ", size - 1, " of rank ", rank, "'s buffer are ", is_put ? "written" : "read"));
}

Window::OnStray WindowCommands::stray_reporter() const {
  return [use = use_here(*window_, name_, /*written=*/true), pad = window_->region().pad_offset()](
             int rank, size_t offset, uint32_t value) {
    report_use(sanitizer::Report::Kind::kPadInUse, use,
               concat("bytes ", offset - pad, " to ", offset - pad + sizeof(value) - 1, " of rank ", rank,
                      "'s signal pad hold ", value));
  };
}

// `queue` gets the window, the stream and the submission. `describe` fills in the ordering.
template <class Queue, class Describe>
void WindowCommands::submit_task(std::vector<Access> accesses, const Queue& queue, const Describe& describe) const {
  if (window_->is_alone()) {
    Task work({.name = name_, .kind = Command::kCollective}, Task::kDevice, std::move(accesses),
              [](const Submission&) {});
    work.if_unknown = IfUnknown::kNeverRuns;
    return enqueue(backend::current_stream(window_->region().device().index()), work);
  }
  RankOrdering ordering;
  describe(ordering);
  enqueue(backend::current_stream(window_->region().device().index()),
          Task(
              {.name = name_, .kind = Command::kCollective}, Task::kDevice, std::move(accesses),
              [held = window_->shared_from_this(), queue](const Submission& at) { queue(*held, at.stream(), at); },
              std::move(ordering)));
}

int WindowCommands::checked(int64_t rank) const {
  window_->check_rank(rank);
  return static_cast<int>(rank);
}

void WindowCommands::put(int64_t rank, size_t offset, const Access& from) const {
  const int peer = checked(rank);
  const size_t size = size_of(from);
  submit_task(
      {from},
      [=](const Window& window, Stream& stream, const Submission& at) {
        window.put(stream, peer, offset, at.address(0), size);
      },
      [&](RankOrdering& ordering) { touch(ordering, *window_, peer, offset, size, /*written=*/true); });
}

void WindowCommands::get(int64_t rank, size_t offset, const Access& to) const {
  const int peer = checked(rank);
  const size_t size = size_of(to);
  submit_task(
      {to},
      [=](const Window& window, Stream& stream, const Submission& at) {
        window.get(stream, peer, offset, at.address(0), size);
      },
      [&](RankOrdering& ordering) { touch(ordering, *window_, peer, offset, size, /*written=*/false); });
}

void WindowCommands::set_word(int64_t rank, size_t offset, uint64_t value) const {
  const int peer = checked(rank);
  submit_task(
      {},
      [=](const Window& window, Stream& stream, const Submission&) { window.set_word(stream, peer, offset, value); },
      [&](RankOrdering& ordering) { ordering.sets = word_at(*window_, peer, offset, value); });
}

void WindowCommands::wait_for_word(int64_t rank, size_t offset, uint64_t value) const {
  const int peer = checked(rank);
  const ranks::Call call = call_here(name_);
  submit_task(
      {},
      [=](const Window& window, Stream& stream, const Submission&) {
        window.wait_for_word(stream, call, peer, offset, value);
      },
      [&](RankOrdering& ordering) { ordering.awaits = word_at(*window_, window_->roster().rank, offset, value); });
}

void WindowCommands::put_signal(int64_t rank, int channel, ranks::Duration timeout) const {
  const int peer = checked(rank);
  const ranks::Call call = call_here(name_);
  submit_task(
      {},
      [=, on_stray = signals_ == kCounted ? nullptr : stray_reporter()](const Window& window, Stream& stream,
                                                                        const Submission&) {
        on_stray ? window.put_signal_in_pad(stream, call, peer, channel, timeout, on_stray)
                 : window.put_signal(stream, peer, channel);
      },
      [&](RankOrdering& ordering) { give(ordering, *window_, peer, channel); });
}

// A kernel of the program's may stand in for put_signal(), so a value of the program's is no fault here.
void WindowCommands::wait_signal(int64_t rank, int channel, ranks::Duration timeout) const {
  const int peer = checked(rank);
  const ranks::Call call = call_here(name_);
  submit_task(
      {},
      [=, signals = signals_](const Window& window, Stream& stream, const Submission&) {
        signals == kCounted ? window.wait_signal(stream, call, peer, channel, timeout)
                            : window.wait_signal_in_pad(stream, call, peer, channel, timeout, nullptr);
      },
      [&](RankOrdering& ordering) {
        take(ordering, *window_, peer, channel);
        if (signals_ == kInExposedPad) {
          ordering.awaits = word_at(*window_, window_->roster().rank, window_->pad_word(channel, peer), 1);
        }
      });
}

void WindowCommands::barrier(int channel, ranks::Duration timeout) const {
  const ranks::Call call = call_here(name_);
  submit_task(
      {},
      [=, on_stray = signals_ == kCounted ? nullptr : stray_reporter()](const Window& window, Stream& stream,
                                                                        const Submission&) {
        if (!on_stray) {
          return window.barrier(stream, call, channel, timeout);
        }
        for (const auto step : {&Window::put_signal_in_pad, &Window::wait_signal_in_pad}) {
          for (int rank = 0; rank < window.roster().size(); ++rank) {
            if (rank != window.roster().rank) {
              (window.*step)(stream, call, rank, channel, timeout, on_stray);
            }
          }
        }
      },
      [&](RankOrdering& ordering) {
        for (int rank = 0; rank < window_->roster().size(); ++rank) {
          if (rank != window_->roster().rank) {
            give(ordering, *window_, rank, channel);
            take(ordering, *window_, rank, channel);
          }
        }
      });
}

}  // namespace keel::distributed
