#include "sanitizer/checker.h"

#include <utility>

#include "sanitizer/limits.h"

namespace keel::sanitizer {
namespace {

// Remains pile up only on a stream that allocates and never writes.
constexpr size_t kMaxRemains = size_t{1} << 16;

constexpr size_t kMostSpareRecords = 64;
constexpr size_t kMaxUndecided = size_t{1} << 18;

}  // namespace

Clock Checker::clock_of_device(int device) const {
  Clock clock;
  for (const auto& [actor, stream] : streams_) {
    if (actor.device == device) {
      clock.join(stream.clock);
    }
  }
  return clock;
}

Checker Checker::for_a_capture() const {
  Checker checker(found_);
  for (const auto& [address, live] : live_) {
    Allocation allocation = live.allocation;
    allocation.recycled = false;
    checker.allocate(address, allocation);
  }
  return checker;
}

void Checker::allocate(uintptr_t address, const Allocation& allocation) {
  Live* live = nullptr;
  if (spare_.empty()) {
    live = &live_[address];
  } else {
    spare_.back().key() = address;
    live = &live_.insert(live_.end(), std::move(spare_.back()))->second;
    spare_.pop_back();
  }
  live->allocation = allocation;
  live->serial = ++serial_;
  live->predecessor = allocation.recycled ? stream_of(allocation.owner).own : std::nullopt;
  live->shadows.clear();
  live->recorded.clear();
}

void Checker::record_stream(uintptr_t address, Actor stream) {
  Live* live = find(Footprint(address, 1));
  if (live != nullptr && stream != live->allocation.owner && std::ranges::count(live->recorded, stream) == 0) {
    live->recorded.push_back(stream);
  }
}

void Checker::erase_stream(uintptr_t address, Actor stream) {
  if (Live* live = find(Footprint(address, 1))) {
    std::erase(live->recorded, stream);
  }
}

void Checker::free(uintptr_t address) {
  const auto found = live_.find(address);
  if (found == live_.end()) {
    return;
  }
  keep_remains(found->second);
  if (spare_.size() < kMostSpareRecords) {
    found->second.shadows.clear();
    spare_.push_back(live_.extract(found));
  } else {
    live_.erase(found);
  }
}

void Checker::keep_remains(const Live& live) {
  // The pinned allocator always waits for a block's copies.
  if (const Actor owner = live.allocation.owner;
      !live.allocation.recycled || owner.is_host() || owner == Actor::whole_device(owner.device)) {
    return;
  }
  Stream& owner = stream_of(live.allocation.owner);
  for (const Shadow& shadow : live.shadows) {
    const Remains remains{.use = shadow.latest(), .allocation = live.allocation, .serial = serial_};
    const Moment moment = remains.use.moment;
    if (std::ranges::any_of(live.recorded, [&](Actor stream) { return clock_of(stream).includes(moment); })) {
      continue;
    }
    if (moment.actor == live.allocation.owner) {
      if (!owner.own || owner.own->use.moment.time < moment.time) {
        owner.own = remains;
      }
    } else if (!is_ordered(moment, owner.clock)) {
      if (owner.foreign.size() == kMaxRemains) {
        note_limit(
            "reuse of freed memory: a stream freed over 65,536 tensors that others were using, and wrote nothing");
        owner.foreign.pop_front();
      }
      owner.foreign.push_back(remains);
    }
  }
}

Moment Checker::launch(Actor actor, std::string_view op, const SourceLocation* place, std::span<const Access> accesses,
                       Access::Side sides, const std::shared_ptr<ExactAccesses>& exact) {
  Stream& stream = stream_of(actor);
  const Moment moment = stream.clock.tick(actor);
  for (const Access& access : accesses) {
    const bool is_checked = (access.side & sides) != 0 && (!access.is_bound || exact != nullptr);
    Live* live = is_checked ? find(access.bytes) : nullptr;
    if (live == nullptr) {
      continue;
    }
    const Use use{.moment = moment, .op = op, .place = place, .written = access.writes()};
    // Most allocations are used by one stream alone, and then there is nothing to check.
    const bool is_alone = !access.is_bound && live->allocation.owner == actor && stream.foreign.empty();
    if (is_alone && live->shadows.empty()) {
      live->shadows.emplace_back(access.bytes, use, nullptr);
    } else if (!is_alone || live->shadows.size() != 1 || live->shadows[0].latest().moment.actor != actor ||
               !live->shadows[0].renew(access.bytes, use)) {
      add_touch(*live, {.bytes = access.bytes, .use = use, .exact = access.is_bound ? exact : nullptr}, stream);
    }
  }
  return moment;
}

void Checker::decide() {
  for (auto next = undecided_.begin(); next != undecided_.end();) {
    if (const auto each = next++; each->first->known() != nullptr) {
      const auto node = undecided_.extract(each);
      undecided_count_ -= node.mapped().size();
      for (const auto& [report, first, second] : node.mapped()) {
        judge(report, first, second);
      }
    }
  }
}

void Checker::check_host(std::string_view op, const SourceLocation* place, const Access& access) {
  if (const Live* live = find(access.bytes)) {
    const Use use{.moment = {.actor = Actor::host(), .time = 0}, .op = op, .place = place, .written = access.writes()};
    check_races(*live, {.bytes = access.bytes, .use = use}, host_);
  }
}

bool Checker::host_would_race(const Access& access) {
  bool races = false;
  if (const Live* live = find(access.bytes)) {
    const auto is_finished = [this](Moment moment) { return host_.includes(moment); };
    for (const Shadow& shadow : live->shadows) {
      shadow.find_conflicts(access.bytes, access.writes(), is_finished, [&](const Touch&) { return races = true; });
    }
  }
  return races;
}

Checker::Live* Checker::find(const Footprint& bytes) {
  const auto found = live_.lower_bound(bytes.begin());
  const bool inside = found != live_.end() && bytes.begin() < found->first + found->second.allocation.size;
  return inside && !bytes.empty() ? &found->second : nullptr;
}

void Checker::check_races(const Live& live, const Touch& touch, const Clock& clock) {
  const auto ordered = [&](Moment moment) { return is_ordered(moment, clock); };
  for (const Shadow& shadow : live.shadows) {
    if (shadow.latest().moment.actor == touch.use.moment.actor) {
      continue;
    }
    shadow.find_conflicts(touch.bytes, touch.use.written, ordered, [&](const Touch& earlier) {
      return judge(
          {.kind = Report::Kind::kRace, .first = earlier.use, .second = touch.use, .allocation = live.allocation},
          earlier, touch);
    });
  }
}

void Checker::check_reuse(Live& live, const Touch& write, Stream& stream) {
  const auto check = [&](const Remains& remains) {
    const bool races = !is_ordered(remains.use.moment, stream.clock);
    if (races) {
      // The freed tensor may have had any of these bytes, so any write to them conflicts.
      Touch earlier{.bytes = write.bytes, .use = remains.use};
      earlier.use.written = false;
      judge({.kind = Report::Kind::kReuse, .first = remains.use, .second = write.use, .allocation = remains.allocation},
            earlier, write);
    }
    return races;
  };
  if (write.use.moment.actor == live.allocation.owner) {
    for (; !stream.foreign.empty() && stream.foreign.front().serial < live.serial; stream.foreign.pop_front()) {
      check(stream.foreign.front());
    }
  } else if (live.predecessor && check(*live.predecessor)) {
    live.predecessor.reset();
  }
}

// The touches' bounds conflict. This returns whether it has made the report.
bool Checker::judge(const Report& report, const Touch& first, const Touch& second) {
  if (first.is_known() && second.is_known()) {
    const bool races = (first.exact == nullptr && second.exact == nullptr) || first.conflicts_with(second);
    if (races) {
      found_(report);
    }
    return races;
  }
  if (undecided_count_ < kMaxUndecided) {
    ++undecided_count_;
    undecided_[(second.is_known() ? first : second).exact].push_back(
        {.report = report, .first = first, .second = second});
  } else {
    note_limit("races of kernels: over 262,144 pairs of launches were waiting to be judged");
  }
  return false;
}

Checker::Stream& Checker::stream_of(Actor actor) {
  if (last_stream_ == nullptr || last_stream_->first != actor) {
    last_stream_ = &*streams_.try_emplace(actor).first;
  }
  return last_stream_->second;
}

[[gnu::noinline]] void Checker::add_touch(Live& live, Touch touch, Stream& stream) {
  check_races(live, touch, stream.clock);
  if (touch.use.written && live.allocation.recycled) {
    check_reuse(live, touch, stream);
  }
  const auto actor_of = [](const Shadow& shadow) { return shadow.latest().moment.actor; };
  if (const auto own = std::ranges::find(live.shadows, touch.use.moment.actor, actor_of); own != live.shadows.end()) {
    own->add(std::move(touch), host_);
  } else {
    live.shadows.emplace_back(touch.bytes, touch.use, std::move(touch.exact));
  }
}

}  // namespace keel::sanitizer
