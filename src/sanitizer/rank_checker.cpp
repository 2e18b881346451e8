#include "sanitizer/rank_checker.h"

namespace keel::sanitizer {
namespace {

constexpr size_t kMaxLessons = 4096;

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

History::Frame frame_of(const Place* place) {
  if (place == nullptr) {
    return {};
  }
  return {.file = FixedText<400>(place->file), .function = FixedText<64>(place->function), .line = place->line};
}

const Place* place_of(const History::Frame& frame, const Place* caller) {
  if (frame.file.view().empty()) {
    return nullptr;
  }
  return Place::of({.file = std::string(frame.file.view()),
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

struct RankChecker::Passage {
  struct Post {
    std::shared_ptr<Shared<Bulletin>> bulletin;
    Bulletin::Key key;
  };

  Moment launch;
  Clock seen;
  Clock clock;  // Among all ranks.
  std::string op;
  const Place* place;
  std::vector<Touch> touches;
  std::vector<Post> gives;
  std::vector<Post> takes;
  std::optional<Touch> sets;
  uint64_t value = 0;
  std::optional<Touch> awaits;
};

FileAddress RankChecker::bulletin() {
  const std::scoped_lock lock(mutex_);
  return own_bulletin().address();
}

FileAddress RankChecker::history_of(const void* start) {
  const std::scoped_lock lock(mutex_);
  const auto found = mappings_.find(reinterpret_cast<uintptr_t>(start));
  return found != mappings_.end() ? found->second.history->address() : FileAddress();
}

void RankChecker::get_to_know(const FileAddress& bulletin) {
  const std::scoped_lock lock(mutex_);
  if (auto opened = bulletins_.contains(bulletin) ? nullptr : Shared<Bulletin>::open(bulletin)) {
    bulletins_.emplace(bulletin, std::move(opened));
  }
}

void RankChecker::allocate(const Buffer& buffer, const Place* place) {
  const std::scoped_lock lock(mutex_);
  own_bulletin();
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
  const std::scoped_lock lock(mutex_);
  for (const auto& [start, mapping] : mappings_) {
    if (mapping.own == own) {
      mapping.history->with(std::mem_fn(&History::stop_checking));
    }
  }
}

bool RankChecker::touches_a_buffer(std::span<const Operand> operands) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(operands, [this](const Operand& operand) { return find(operand).has_value(); });
}

std::shared_ptr<RankChecker::Passage> RankChecker::launch(Actor stream, Clock seen, std::string_view op,
                                                          const Place* place, std::span<const Operand> operands,
                                                          const Crossing& crossing) {
  const std::scoped_lock lock(mutex_);
  own_bulletin();
  hear_other_hosts();
  auto passage = std::make_shared<Passage>();
  passage->launch = Clock(seen).tick(stream);
  passage->seen = std::move(seen);
  passage->clock = host_lessons_;
  passage->op = op;
  passage->place = place;
  for (const Operand& operand : operands) {
    if (auto touch = find(operand)) {
      passage->touches.push_back(std::move(*touch));
    }
  }
  for (const uint64_t channel : crossing.gives) {
    passage->gives.push_back({.bulletin = bulletin_, .key = {.channel = channel, .number = ++given_[channel]}});
  }
  for (const auto& [channel, from] : crossing.takes) {
    const Bulletin::Key key{.channel = channel, .number = ++taken_[channel]};
    for (const FileAddress& giver : from) {
      if (const auto known = bulletins_.find(giver); known != bulletins_.end()) {
        passage->takes.push_back({.bulletin = known->second, .key = key});
      }
    }
  }
  const auto word = [this](const Crossing::Word& at) { return find({.bytes = {at.address, 8}, .written = false}); };
  if (crossing.sets) {
    passage->sets = word(*crossing.sets);
    passage->value = crossing.sets->value;
  }
  passage->awaits = crossing.awaits ? word(*crossing.awaits) : std::nullopt;
  return passage;
}

void RankChecker::enter(Passage& passage) {
  Clock& clock = passage.clock;
  {
    const std::scoped_lock lock(mutex_);
    clock.join(widen(passage.seen));
  }
  const Moment start = start_of(passage.launch, process_);
  clock.join(start);
  for (const Touch& touch : passage.touches) {
    if (!touch.written && !touch.in_pad()) {
      record(passage, touch, start);
    } else if (touch.written && touch.in_pad()) {
      touch.mapping.history->with([&](History& history) { history.set_signal(touch.bytes, std::nullopt, clock); });
    } else if (touch.written && touch.mapping.rank >= 0) {
      touch.mapping.history->with([&](History& history) { history.note_possible_signal(clock); });
    }
  }
  if (const auto& word = passage.sets) {
    word->mapping.history->with([&](History& history) { history.set_signal(word->bytes, passage.value, clock); });
  }
  for (const auto& [bulletin, key] : passage.gives) {
    bulletin->with([&](Bulletin& posts) { posts.post(key, clock); });
  }
}

void RankChecker::leave(Passage& passage, bool has_failed) {
  Clock& clock = passage.clock;
  bool has_learnt = !passage.takes.empty() || passage.awaits;
  for (const auto& [bulletin, key] : passage.takes) {
    bulletin->with([&](const Bulletin& posts) { posts.read(key, clock); });
  }
  if (const auto& word = passage.awaits) {
    word->mapping.history->with([&](const History& history) {
      if (!history.read_signals(word->bytes, clock)) {
        history.read_possible_signals(clock);
      }
    });
  }
  if (has_learnt && has_failed) {
    clock.join(kUnknown);
  }
  const Moment end = end_of(passage.launch, process_);
  clock.join(end);
  for (const Touch& touch : passage.touches) {
    if (!touch.written) {
      const auto read = [&](const History& history) { return history.read_signals(touch.bytes, clock); };
      has_learnt = touch.mapping.history->with(read) || touch.in_pad() || has_learnt;
    } else if (!touch.in_pad()) {
      record(passage, touch, end);
    }
  }
  if (has_learnt) {
    const std::scoped_lock lock(mutex_);
    Lessons& lessons = lessons_[passage.launch.actor];
    lessons.by_time[passage.launch.time].join(clock);
    if (lessons.by_time.size() > kMaxLessons) {
      lessons.by_time.erase(lessons.by_time.begin());
      lessons.has_forgotten = true;
    }
  }
}

void RankChecker::meet_on_host(uint64_t channel, bool counted, const Clock& seen) {
  const std::scoped_lock lock(mutex_);
  const uint64_t number = ++given_[channel];
  own_bulletin();
  hear_other_hosts();
  Clock clock = widen(seen);
  clock.join(host_lessons_);
  bulletin_->with([&](Bulletin& posts) { posts.post({.channel = channel, .number = number}, clock); });
  for (const auto& [address, bulletin] : bulletins_) {
    if (bulletin != bulletin_) {
      unheard_[{channel, address}] = counted ? number : 0;
    }
  }
}

Shared<Bulletin>& RankChecker::own_bulletin() {
  if (!bulletin_) {
    bulletin_ = std::make_shared<Shared<Bulletin>>();
    bulletins_.emplace(bulletin_->address(), bulletin_);
    process_ = static_cast<int>(bulletin_->address().nonce % INT32_MAX) + 1;
  }
  return *bulletin_;
}

std::optional<RankChecker::Touch> RankChecker::find(const Operand& operand) const {
  const auto found = mappings_.lower_bound(operand.bytes.begin());
  if (found == mappings_.end() || operand.bytes.empty() ||
      operand.bytes.begin() - found->first >= found->second.buffer.pad_offset + found->second.buffer.pad_size) {
    return std::nullopt;
  }
  return Touch{
      .mapping = found->second, .bytes = Footprint(operand.bytes.flatten(found->first)), .written = operand.written};
}

// Those launches have run, so what they learnt is there.
Clock RankChecker::widen(const Clock& seen) const {
  Clock clock;
  for (const Moment moment : seen.moments()) {
    clock.join(end_of(moment, process_));
    if (const auto found = lessons_.find(moment.actor); found != lessons_.end()) {
      const auto& [by_time, has_forgotten] = found->second;
      if (const auto later = by_time.upper_bound(moment.time); later != by_time.begin()) {
        clock.join(std::prev(later)->second);
      } else if (has_forgotten) {
        clock.join(later->second);
      }
    }
  }
  return clock;
}

// A post that is not there belongs to a meeting that is still under way, or to a rank that has no part in it.
void RankChecker::hear_other_hosts() {
  std::erase_if(unheard_, [this](const auto& entry) {
    const Bulletin::Key key{.channel = entry.first.first, .number = entry.second};
    const auto read = [&](const Bulletin& posts) { return posts.read(key, host_lessons_); };
    return bulletins_.at(entry.first.second)->with(read) || key.number == 0;
  });
}

void RankChecker::record(const Passage& passage, const Touch& touch, Moment moment) {
  const Mapping& mapping = touch.mapping;
  const History::Entry entry{.moment = moment,
                             .rank = rank_,
                             .written = touch.written,
                             .by_owner = mapping.rank < 0,
                             .bytes = touch.bytes.flatten(0),
                             .op = decltype(entry.op)(passage.op),
                             .place = frame_of(passage.place),
                             .caller = frame_of(passage.place != nullptr ? passage.place->caller : nullptr)};
  const auto rivals = mapping.history->with([&](History& history) {
    if (touch.written) {
      history.erase_signals(touch.bytes);
    }
    return history.add(entry, passage.clock);
  });
  const int owner = entry.by_owner ? entry.rank : mapping.rank;
  for (const History::Entry& rival : rivals) {
    found_({.kind = Report::Kind::kRace,
            .first = use_of(rival, owner),
            .second = use_of(entry, owner),
            .allocation = {.owner = Actor::whole_device(passage.launch.actor.device),
                           .size = mapping.buffer.size,
                           .place = mapping.place,
                           .rank = owner}});
  }
}

}  // namespace keel::sanitizer
