#include "sanitizer/rank_checker.h"

#include "sanitizer/limits.h"

namespace keel::sanitizer {
namespace {

constexpr size_t kMaxInherited = 4096;

// Between ranks a launch has two moments, so that a collective can hand on its reads and not yet its writes.
Moment start_of(Moment launch, int process) {
  launch.actor.process = process;
  return {.actor = launch.actor, .time = 2 * launch.time};
}

Moment end_of(Moment launch, int process) {
  Moment moment = start_of(launch, process);
  ++moment.time;
  return moment;
}

History::Frame frame_of(const SourceLocation* place) {
  if (place == nullptr) {
    return {};
  }
  return {.file = FixedText<400>(place->file), .function = FixedText<64>(place->function), .line = place->line};
}

const SourceLocation* place_of(const History::Frame& frame, const SourceLocation* caller) {
  if (frame.file.view().empty()) {
    return nullptr;
  }
  return SourceLocation::of({.file = std::string(frame.file.view()),
                             .line = frame.line,
                             .function = std::string(frame.function.view()),
                             .node = {},
                             .caller = caller});
}

Use use_of(const History::Entry& entry, int owner) {
  Moment moment = entry.moment;
  moment.actor.process = 0;
  return {.moment = moment,
          .op = entry.op.view(),
          .place = place_of(entry.place, place_of(entry.caller, nullptr)),
          .written = entry.written,
          .rank = entry.by_owner ? owner : entry.rank};
}

}  // namespace

struct RankChecker::PendingWork {
  struct Post {
    std::shared_ptr<Shared<ClockLog>> clock_log;
    ClockLog::Key key;
  };

  Moment launch;
  Clock seen;
  Clock clock;  // This clock spans all ranks.
  std::string op;
  const SourceLocation* place;
  std::vector<BufferAccess> touches;
  std::vector<Post> gives;
  std::vector<Post> takes;
  std::optional<BufferAccess> sets;
  uint64_t value = 0;
  std::optional<BufferAccess> awaits;
};

FileAddress RankChecker::clock_log() {
  const std::scoped_lock lock(mutex_);
  return own_clock_log().address();
}

FileAddress RankChecker::history_of(const void* start) {
  const std::scoped_lock lock(mutex_);
  const auto found = mappings_.find(reinterpret_cast<uintptr_t>(start));
  return found != mappings_.end() ? found->second.history->address() : FileAddress();
}

void RankChecker::get_to_know(const FileAddress& clock_log) {
  const std::scoped_lock lock(mutex_);
  if (auto opened = clock_logs_.contains(clock_log) ? nullptr : Shared<ClockLog>::open(clock_log)) {
    clock_logs_.emplace(clock_log, std::move(opened));
  }
}

void RankChecker::allocate(const Buffer& buffer, const SourceLocation* place) {
  const std::scoped_lock lock(mutex_);
  own_clock_log();
  mappings_[reinterpret_cast<uintptr_t>(buffer.start)] = {.buffer = buffer,
                                                          .own = buffer.start,
                                                          .rank = -1,
                                                          .place = place,
                                                          .history = std::make_shared<Shared<History>>()};
  has_buffers_ = true;
}

void RankChecker::attach(const void* own, const void* start, int rank, std::shared_ptr<Shared<History>> history) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = mappings_.find(reinterpret_cast<uintptr_t>(own)); found != mappings_.end()) {
    Mapping mapping = found->second;
    mapping.buffer.start = start;
    mapping.rank = rank;
    mapping.history = std::move(history);
    mappings_[reinterpret_cast<uintptr_t>(start)] = std::move(mapping);
  }
}

void RankChecker::free(const void* own) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(mappings_, [&](const auto& entry) { return entry.second.own == own; });
  has_buffers_ = !mappings_.empty();
}

void RankChecker::stop_checking(const void* own) {
  note_limit("races between ranks on a symmetric buffer whose signal pads were given to a kernel");
  const std::scoped_lock lock(mutex_);
  for (const auto& [start, mapping] : mappings_) {
    if (mapping.own == own) {
      mapping.history->with(std::mem_fn(&History::stop_checking));
    }
  }
}

bool RankChecker::touches_a_buffer(std::span<const Access> accesses) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(accesses, [this](const Access& access) { return find(access).has_value(); });
}

std::shared_ptr<RankChecker::PendingWork> RankChecker::launch(Actor stream, Clock seen, std::string_view op,
                                                              const SourceLocation* place,
                                                              std::span<const Access> accesses,
                                                              const RankOrdering& ordering) {
  const std::scoped_lock lock(mutex_);
  own_clock_log();
  hear_other_hosts();
  auto pending = std::make_shared<PendingWork>();
  pending->launch = Clock(seen).tick(stream);
  pending->seen = std::move(seen);
  pending->clock = host_inherited_;
  pending->op = op;
  pending->place = place;
  for (const std::span<const Access> some : {accesses, std::span(ordering.accesses)}) {
    for (const Access& access : some) {
      auto touch = find(access);
      if (touch && (access.is_bound || touch->bytes.run_count() != access.bytes.run_count())) {
        note_limit("races between ranks: Keel could not tell which bytes of a symmetric buffer a kernel touches");
      }
      if (touch && !access.is_bound) {
        pending->touches.push_back(std::move(*touch));
      }
    }
  }
  for (const uint64_t channel : ordering.gives) {
    pending->gives.push_back({.clock_log = clock_log_, .key = {.channel = channel, .number = ++given_[channel]}});
  }
  for (const auto& [channel, from] : ordering.takes) {
    const ClockLog::Key key{.channel = channel, .number = ++taken_[channel]};
    for (const FileAddress& giver : from) {
      if (const auto known = clock_logs_.find(giver); known != clock_logs_.end()) {
        pending->takes.push_back({.clock_log = known->second, .key = key});
      }
    }
  }
  const auto word = [this](const RankOrdering::Word& at) {
    return find({.bytes = {at.address, 8}, .mode = Access::kRead});
  };
  if (ordering.sets) {
    pending->sets = word(*ordering.sets);
    pending->value = ordering.sets->value;
  }
  pending->awaits = ordering.awaits ? word(*ordering.awaits) : std::nullopt;
  return pending;
}

void RankChecker::enter(PendingWork& pending) {
  Clock& clock = pending.clock;
  {
    const std::scoped_lock lock(mutex_);
    clock.join(widen(pending.seen));
  }
  const Moment start = start_of(pending.launch, process_);
  clock.join(start);
  for (const BufferAccess& touch : pending.touches) {
    if (!touch.written && !touch.in_pad()) {
      record(pending, touch, start);
    } else if (touch.written && touch.in_pad()) {
      touch.mapping.history->with([&](History& history) { history.set_signal(touch.bytes, std::nullopt, clock); });
    } else if (touch.written && touch.mapping.rank >= 0) {
      touch.mapping.history->with([&](History& history) { history.note_possible_signal(clock); });
    }
  }
  if (const auto& word = pending.sets) {
    word->mapping.history->with([&](History& history) { history.set_signal(word->bytes, pending.value, clock); });
  }
  for (const auto& [clock_log, key] : pending.gives) {
    clock_log->with([&](ClockLog& posts) { posts.post(key, clock); });
  }
}

void RankChecker::leave(PendingWork& pending, bool has_failed) {
  Clock& clock = pending.clock;
  bool has_inherited = !pending.takes.empty() || pending.awaits;
  for (const auto& [clock_log, key] : pending.takes) {
    if (clock_log->with([&](const ClockLog& posts) { return !posts.read(key, clock) && posts.has_forgotten(); }) &&
        !has_failed) {
      note_limit("races between ranks: one rank ran over 1,024 signals or collectives ahead of another");
    }
  }
  if (const auto& word = pending.awaits) {
    word->mapping.history->with([&](const History& history) {
      if (!history.read_signals(word->bytes, clock)) {
        history.read_possible_signals(clock);
      }
    });
  }
  if (has_inherited && has_failed) {
    clock.join(kUnknown);
  }
  const Moment end = end_of(pending.launch, process_);
  clock.join(end);
  for (const BufferAccess& touch : pending.touches) {
    if (!touch.written) {
      const auto read = [&](const History& history) { return history.read_signals(touch.bytes, clock); };
      has_inherited = touch.mapping.history->with(read) || touch.in_pad() || has_inherited;
    } else if (!touch.in_pad()) {
      record(pending, touch, end);
    }
  }
  if (has_inherited) {
    const std::scoped_lock lock(mutex_);
    InheritedClocks& inherited = inherited_[pending.launch.actor];
    inherited.by_time[pending.launch.time].join(clock);
    if (inherited.by_time.size() > kMaxInherited) {
      inherited.by_time.erase(inherited.by_time.begin());
      inherited.has_forgotten = true;
    }
  }
}

void RankChecker::meet_on_host(uint64_t channel, bool counted, const Clock& seen) {
  const std::scoped_lock lock(mutex_);
  const uint64_t number = ++given_[channel];
  own_clock_log();
  hear_other_hosts();
  Clock clock = widen(seen);
  clock.join(host_inherited_);
  clock_log_->with([&](ClockLog& posts) { posts.post({.channel = channel, .number = number}, clock); });
  for (const auto& [address, clock_log] : clock_logs_) {
    if (clock_log != clock_log_) {
      unheard_[{channel, address}] = counted ? number : 0;
    }
  }
}

Shared<ClockLog>& RankChecker::own_clock_log() {
  if (!clock_log_) {
    clock_log_ = std::make_shared<Shared<ClockLog>>();
    clock_logs_.emplace(clock_log_->address(), clock_log_);
    process_ = static_cast<int>(clock_log_->address().nonce % INT32_MAX) + 1;
  }
  return *clock_log_;
}

std::optional<RankChecker::BufferAccess> RankChecker::find(const Access& access) const {
  const auto found = mappings_.lower_bound(access.bytes.begin());
  if (found == mappings_.end() || access.bytes.empty() ||
      access.bytes.begin() - found->first >= found->second.buffer.pad_offset + found->second.buffer.pad_size) {
    return std::nullopt;
  }
  return BufferAccess{
      .mapping = found->second, .bytes = Footprint(access.bytes.flatten(found->first)), .written = access.writes()};
}

// The launches in `seen` have run, so what they learnt is known.
Clock RankChecker::widen(const Clock& seen) const {
  Clock clock;
  for (const Moment moment : seen.moments()) {
    clock.join(end_of(moment, process_));
    if (const auto found = inherited_.find(moment.actor); found != inherited_.end()) {
      const auto& [by_time, has_forgotten] = found->second;
      if (const auto later = by_time.upper_bound(moment.time); later != by_time.begin()) {
        clock.join(std::prev(later)->second);
      } else if (has_forgotten) {
        note_limit("races between ranks: a stream waited for work that was over 4,096 signals or collectives old");
        clock.join(later->second);
      }
    }
  }
  return clock;
}

// A post that is not there belongs to a meeting that is still under way, or to a rank that has no part in it.
void RankChecker::hear_other_hosts() {
  std::erase_if(unheard_, [this](const auto& entry) {
    const ClockLog::Key key{.channel = entry.first.first, .number = entry.second};
    const auto read = [&](const ClockLog& posts) { return posts.read(key, host_inherited_); };
    return clock_logs_.at(entry.first.second)->with(read) || key.number == 0;
  });
}

void RankChecker::record(const PendingWork& pending, const BufferAccess& touch, Moment moment) {
  const Mapping& mapping = touch.mapping;
  const History::Entry entry{.moment = moment,
                             .rank = rank_,
                             .written = touch.written,
                             .by_owner = mapping.rank < 0,
                             .bytes = touch.bytes.flatten(0),
                             .op = decltype(entry.op)(pending.op),
                             .place = frame_of(pending.place),
                             .caller = frame_of(pending.place != nullptr ? pending.place->caller : nullptr)};
  const auto rivals = mapping.history->with([&](History& history) {
    if (touch.written) {
      history.erase_signals(touch.bytes);
    }
    return history.add(entry, pending.clock);
  });
  const int owner = entry.by_owner ? entry.rank : mapping.rank;
  for (const History::Entry& rival : rivals) {
    found_({.kind = Report::Kind::kRace,
            .first = use_of(rival, owner),
            .second = use_of(entry, owner),
            .allocation = {.owner = Actor::whole_device(pending.launch.actor.device),
                           .size = mapping.buffer.size,
                           .place = mapping.place,
                           .rank = owner}});
  }
}

}  // namespace keel::sanitizer
