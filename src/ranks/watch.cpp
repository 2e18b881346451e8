#include "ranks/watch.h"

#include <cstdio>
#include <thread>
#include <utility>

#include "runtime/notes.h"
#include "runtime/process.h"

namespace keel::ranks {
namespace {

constexpr Duration kBetweenLooks{50};

// What has not been repeated for this long no longer holds. A wait's news ages twice: in its process, and in the file.
constexpr Duration kFresh{200};
static_assert(2 * kFresh < Watch::kSettling);

// Python takes seconds to shut down on a busy machine, and only then is its status known.
constexpr Duration kTimeToEnd{10'000};

std::string name_missing(const Waiting& waiting) {
  std::vector<int> ranks(waiting.missing.size());
  std::ranges::transform(waiting.missing, ranks.begin(), &Waiting::Missing::rank);
  return waiting.needs_all ? waiting.roster.name(ranks) : "a signal from any rank";
}

Standstill::Wait post_of(const Waiting& waiting) {
  const Roster& roster = waiting.roster;
  Standstill::Wait wait{.rank = roster.world_ranks[roster.rank],
                        .needs_all = waiting.needs_all,
                        .can_give_way = waiting.can_give_way,
                        .awaited = {},
                        .description = decltype(wait.description)(waiting.describe())};
  for (const auto [rank, has_queued] : waiting.missing) {
    if (wait.awaited.full()) {
      wait.awaited.begin()->process = {};  // An unknown process stands for those that do not fit.
    } else {
      wait.awaited.push_back(
          {.process = roster.cards.empty() ? FileAddress() : roster.cards[rank].status, .has_queued = has_queued});
    }
  }
  return wait;
}

}  // namespace

std::string Waiting::describe() const {
  return concat("  ", roster.name(roster.rank), "  ", call.name, " on ", roster.describe(), " waits for ",
                name_missing(*this), "\n          ", SourceLocation::describe(call.place));
}

Watch::Watch(std::function<std::vector<Stream*>()> streams)
    : streams_(std::move(streams)), known_{{address(), status_}} {
  Stream::show_holds();
}

void Watch::get_to_know(const FileAddress& process) {
  const std::scoped_lock lock(mutex_);
  status_of(process);
  status_->with([](Status& status) { status.is_ending = false; });
}

bool Watch::has_exited(const FileAddress& process) {
  const std::scoped_lock lock(mutex_);
  return known_.contains(process) && known_[process] != nullptr && process.is_gone();
}

void Watch::note_ending() {
  status_->with([](Status& status) { status.is_ending = true; });
}

void Watch::note_exit_status(int status) {
  status_->with([&](Status& own) { own.has_ended_well = status % 256 == 0; });
}

std::optional<bool> Watch::has_left_well(const Roster& roster, int rank) {
  const FileAddress process = roster.cards.empty() ? FileAddress() : roster.cards[rank].status;
  const std::scoped_lock lock(mutex_);
  const auto file = status_of(process);
  if (!file) {
    return false;
  }
  const bool is_gone = process.is_gone();  // This is asked first, so that its last words are not missed.
  const auto [is_ending, has_ended_well] =
      file->with([](const Status& status) { return std::pair(status.is_ending, status.has_ended_well); });
  if (is_gone) {
    return has_ended_well;
  }
  const Time now = std::chrono::steady_clock::now();
  if (now - missed_at_.try_emplace({roster.id, rank}, now).first->second < (is_ending ? kTimeToEnd : kTimeToExit)) {
    return std::nullopt;
  }
  return has_ended_well || !is_ending;
}

void Watch::note_calls(uint64_t sequence, uint64_t calls) {
  status_->with([&](Status& status) {
    if (auto* known = std::ranges::find(status.counts, sequence, &Count::sequence); known != status.counts.end()) {
      known->calls = calls;
    } else if (!status.counts.full()) {
      status.counts.push_back({.sequence = sequence, .calls = calls});
    }
  });
}

bool Watch::has_made_calls(const FileAddress& process, uint64_t sequence, uint64_t calls) {
  const std::scoped_lock lock(mutex_);
  const auto file = status_of(process);
  return !file || file->with([&](const Status& status) {
    const auto* known = std::ranges::find(status.counts, sequence, &Count::sequence);
    return known != status.counts.end() ? known->calls >= calls : status.counts.full();
  });
}

std::optional<std::string> Watch::check_for_deadlock(const Waiting& waiting) {
  // A stream that misses nobody is running. A host that misses nobody must say so, since it seems to be blocked.
  if (waiting.waited < kPatience || (waiting.missing.empty() && waiting.stream != nullptr)) {
    return std::nullopt;
  }
  constinit thread_local const char t_thread = 0;
  const void* const key = waiting.stream != nullptr ? static_cast<const void*>(waiting.stream) : &t_thread;
  std::unique_lock lock(mutex_);
  const Time now = std::chrono::steady_clock::now();
  if (BlockedWait& own = blocked_waits_[key]; now - own.seen_at >= kBetweenLooks) {
    const Standstill::Wait wait = post_of(waiting);
    // After a gap, `waiting` may tell of a time before it.
    if (now - own.seen_at > kFresh || !std::ranges::equal(own.wait.awaited, wait.awaited)) {
      moved_at_ = now;
    }
    own = {.stream = waiting.stream, .seen_at = now, .waited = waiting.waited, .wait = wait};
  }
  if (now - looked_at_ >= kBetweenLooks) {
    look(now);
  }
  if (waiting.can_give_way) {
    return must_give_way_at_ > now - waiting.waited + kPatience ? std::optional<std::string>("") : std::nullopt;
  }
  auto report = status_->with([&](Status& status) {
    const bool is_condemned = status.condemned_at > now - waiting.waited + kPatience;
    status.unaware -= is_condemned && status.unaware != 0 ? 1 : 0;
    return is_condemned ? std::optional<std::string>(status.report.view()) : std::nullopt;
  });
  if (report) {
    keep(*report, waiting.call.place);
    lock.unlock();
    wait_until_all_are_aware();
  }
  return report;
}

void Watch::note_report(std::string report, const SourceLocation* place) {
  const std::scoped_lock lock(mutex_);
  keep(std::move(report), place);
}

bool Watch::is_suspicious() {
  const std::scoped_lock lock(mutex_);
  return std::chrono::steady_clock::now() - looked_at_ < kFresh;
}

void Watch::note_host_blocked(std::string_view keels_own_wait) {
  const std::scoped_lock lock(mutex_);
  const Time now = std::chrono::steady_clock::now();
  if (now - std::exchange(host_blocked_at_, now) >= kFresh) {
    host_blocked_since_ = now;
  }
  if (!keels_own_wait.empty()) {
    keels_own_wait_ = {now, std::string(keels_own_wait)};
  }
}

std::optional<std::string> Watch::unheard_report() {
  const std::scoped_lock lock(mutex_);
  return process::failures_raised() == failures_before_report_ ? report_ : std::nullopt;
}

void Watch::look(Time now) {
  looked_at_ = now;
  std::erase_if(blocked_waits_, [&](const auto& entry) { return now - entry.second.seen_at > kFresh; });
  const bool is_still = stands_still(now);
  const bool says_so = status_->with([&](Status& status) {
    status.standstill.waits.clear();
    status.standstill.host_is_blocked = now - host_blocked_at_ < kFresh && now - host_blocked_since_ >= kSettling;
    status.standstill.keels_own_wait =
        FixedText<200>(now - keels_own_wait_.first < kFresh ? keels_own_wait_.second : "");
    bool fits = true;
    for (const auto& [key, blocked] : blocked_waits_) {
      fits = fits && !status.standstill.waits.full();
      if (fits) {
        status.standstill.waits.push_back(blocked.wait);
      }
    }
    // Waits that have been condemned are about to end.
    const bool holds = is_still && fits && now - status.condemned_at > kSettling;
    status.said_at = holds ? now : Time();
    return holds;
  });
  if (says_so) {
    judge(now);
  }
}

bool Watch::stands_still(Time now) {
  uint64_t progress = 0;
  bool is_running = false;
  for (const Stream* stream : streams_()) {
    progress += stream->turns() + stream->holds();
    is_running = is_running || !(blocked_waits_.contains(stream) || stream->is_held() || stream->idle());
  }
  if (std::exchange(progress_, progress) != progress || is_running) {
    moved_at_ = now;
  }
  const auto has_settled = [](const auto& entry) { return entry.second.waited >= kPatience + kSettling; };
  return now - moved_at_ >= kSettling && std::ranges::all_of(blocked_waits_, has_settled);
}

void Watch::judge(Time now) {
  Standstills all;
  Time oldest = now;
  for (const auto& [process, file] : known_) {
    if (file) {
      file->with([&](const Status& status) {
        if (now - status.said_at < kFresh && status.condemned_at < status.said_at) {
          all.emplace(process, status.standstill);
          oldest = std::min(oldest, status.said_at);
        }
      });
    }
  }
  // This thread may have been held up between two files, which then tell of different times.
  if (std::chrono::steady_clock::now() - oldest >= kFresh) {
    return;
  }
  // A cycle may pass through ranks that share no group with this one. They count from the next look.
  for (const auto& [process, standstill] : all) {
    for (const Standstill::Wait& wait : standstill.waits) {
      std::ranges::for_each(wait.awaited, [this](const Standstill::Awaited& awaited) { status_of(awaited.process); });
    }
  }
  const std::set<FileAddress> deadlocked = find_deadlocked(all);
  const auto yielder = std::ranges::find_if(deadlocked, [&](const FileAddress& process) {
    return std::ranges::any_of(all.at(process).waits, &Standstill::Wait::can_give_way);
  });
  if (yielder != deadlocked.end()) {
    must_give_way_at_ = *yielder == address() ? now : must_give_way_at_;
    return;
  }
  if (deadlocked.empty() || *deadlocked.begin() != address()) {
    return;
  }
  const std::string report = describe_deadlock(all, deadlocked);
  std::fputs(concat("\nkeel: ", report, "\n").c_str(), stderr);
  for (const FileAddress& process : deadlocked) {
    known_[process]->with([&](Status& status) {
      status.condemned_at = now;
      status.report = decltype(status.report)(report);
      status.unaware = std::ranges::size(all.at(process).waits);
      status.condemned.clear();
      for (auto other = deadlocked.begin(); other != deadlocked.end() && !status.condemned.full(); ++other) {
        status.condemned.push_back(*other);
      }
    });
  }
}

// What follows a wait that fails could end another rank's, which would then go on as if all were well.
void Watch::wait_until_all_are_aware() {
  const auto [when, condemned] =
      status_->with([](const Status& status) { return std::pair(status.condemned_at, status.condemned); });
  const auto is_aware = [when](const Status& status) { return status.condemned_at >= when && status.unaware == 0; };
  for (const FileAddress& process : condemned) {
    std::unique_lock lock(mutex_);
    const auto file = status_of(process);
    lock.unlock();
    while (file && !file->with(is_aware) && std::chrono::steady_clock::now() - when < kSettling) {
      std::this_thread::sleep_for(Duration(1));
    }
  }
}

std::shared_ptr<Shared<Watch::Status>> Watch::status_of(const FileAddress& process) {
  if (!known_.contains(process)) {
    known_[process] = Shared<Status>::open(process);
  }
  return known_[process];
}

void Watch::keep(std::string report, const SourceLocation* place) {
  if (report_ != report) {
    leave_note("deadlock", "keel: " + report, place);
    report_ = std::move(report);
    failures_before_report_ = process::failures_raised();
  }
}

std::optional<std::string> departure(const Waiting& waiting, const std::string& how) {
  Watch* watch = waiting.roster.watch;
  const std::optional<bool> has_left_well =
      watch != nullptr ? watch->has_left_well(waiting.roster, waiting.missing.front().rank) : false;
  if (!has_left_well) {
    return std::nullopt;
  }
  if (!*has_left_well) {
    return concat(how, "\n", waiting.describe());
  }
  const std::string report = concat("deadlock: ", waiting.roster.name(waiting.roster.rank), " waits for ",
                                    name_missing(waiting), ", which has left\n", waiting.describe());
  if (!waiting.is_optional) {
    watch->note_report(report, waiting.call.place);
  }
  return concat(how, "\nkeel: ", report);
}

}  // namespace keel::ranks
