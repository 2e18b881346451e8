#include "observers/races.h"

#include <cstdio>

#include "commands/memory_commands.h"
#include "commands/rank_commands.h"
#include "commands/synchronize.h"
#include "observers/capture.h"
#include "runtime/bytes.h"
#include "sanitizer/rank_checker.h"
#include "symmetric/window.h"

namespace keel::observers {
namespace {

using sanitizer::RankChecker;
using sanitizer::Sanitizer;

Sanitizer* g_sanitizer = nullptr;

class Races final : public Observer {
 public:
  explicit Races(Sanitizer& sanitizer)
      : Observer(kRaces),
        sanitizer_(sanitizer),
        ranks_([&sanitizer](const sanitizer::Report& report) { sanitizer.report(report); }) {}

  void observe(Submission& submission) override {
    if (submission.command().is_work()) {
      auto& work = submission.as<Work>();
      return work.is_in_graph ? check(submission, work, concat(work.label.name, " in a graph"))
                              : check(submission, work, work.reported_name());
    }
    switch (submission.kind()) {
      case Command::kAllocate:
        return allocate(submission, submission.as<Allocate>());
      case Command::kFree:
        free(submission.as<Free>());
        break;
      case Command::kRecord:
        submission.as<RecordEvent>().record.add_note(sanitizer_.clock_of(submission.stream().actor()));
        break;
      case Command::kWait:
        submission.proceed();
        return order_after(submission.stream().actor(), submission.as<WaitEvent>().record);
      case Command::kHostWait:
        return wait_on_host(submission, submission.as<HostWait>());
      case Command::kRecordStream:
        record_stream(submission.as<RecordStream>(), submission.stream().actor());
        break;
      case Command::kCapture:
        check_captured(submission.as<CaptureStep>());
        break;
      case Command::kRendezvous:
        return meet(submission, submission.as<Rendezvous>());
      case Command::kHostCollective:
        meet_on_host(submission.as<HostCollective>().channel, submission.as<HostCollective>().is_counted);
        break;
      case Command::kExposeSignals:
        ranks_.stop_checking(submission.as<ExposeSignals>().buffer);
        break;
      default:
        break;
    }
    submission.proceed();
  }

 private:
  void check(Submission& submission, Work& work, std::string_view name) {
    const std::span<const Access> accesses = work.accesses();
    if (work.timing != Work::kQueued) {
      return check_on_caller(submission, work, name);
    }
    const auto pinned = std::ranges::find(accesses, Access::kHost, &Access::side);
    if (pinned == accesses.end() || pinned->bytes.empty()) {
      return check_queued(submission, work, name, accesses);
    }
    // The stream uses the pinned block's twin, so that the block's own pages can be protected.
    const bool has_values = pinned->bytes.run_count() * pinned->bytes.run_bytes() <= submission.largest_with_values;
    sanitizer_.launch_pinned_copy(submission.stream().actor(), name, *pinned, has_values, [&](void* twin) {
      std::vector<std::byte*> addresses = submission.addresses();
      addresses[pinned - accesses.begin()] = static_cast<std::byte*>(twin);
      submission.moved = addresses;
      check_queued(submission, work, name, accesses);
    });
  }

  // The launch counts only once it is queued. Otherwise another thread's wait could seem to have covered it.
  void check_queued(Submission& submission, const Work& work, std::string_view name, std::span<const Access> accesses) {
    Stream& stream = submission.stream();
    std::shared_ptr<ExactAccesses> exact;
    if (std::ranges::any_of(accesses, &Access::is_bound)) {
      exact = std::make_shared<ExactAccesses>();
      submission.exact = &exact;
    }
    proceed_among_ranks(submission, launch_among_ranks(stream, work, name));
    if (const RankOrdering* ordering = work.rank_ordering(); ordering != nullptr && !ordering->accesses.empty()) {
      std::vector<Access> all = ordering->accesses;
      all.insert(all.end(), accesses.begin(), accesses.end());
      sanitizer_.launch(stream.actor(), name, all, exact);
    } else {
      sanitizer_.launch(stream.actor(), name, accesses, exact);
    }
    if (exact != nullptr) {
      stream.call([this, exact] {
        // Work that was skipped or has failed may have published nothing.
        if (exact->known() == nullptr) {
          exact->publish({});
        }
        sanitizer_.decide();
      });
    }
  }

  // The device's part comes before the wait, which orders it for the host.
  void check_on_caller(Submission& submission, Work& work, std::string_view name) {
    const auto pending = launch_among_ranks(submission.stream(), work, name);
    sanitizer_.launch(submission.stream().actor(), name, work.accesses());
    work.wait_for_stream();
    const std::unique_ptr<Sanitizer, decltype([](Sanitizer* admitted) { admitted->protect_again(); })> protect(
        std::ranges::count(work.accesses(), Access::kHost, &Access::side) != 0 ? &sanitizer_ : nullptr);
    for (const Access& access : work.accesses()) {
      if (access.side == Access::kHost) {
        sanitizer_.admit_host(name, access);
      }
    }
    proceed_among_ranks(submission, pending);
  }

  // Returns null unless other ranks are concerned.
  std::shared_ptr<RankChecker::PendingWork> launch_among_ranks(const Stream& stream, const Work& work,
                                                               std::string_view name) {
    const RankOrdering* ordering = work.rank_ordering();
    if (ordering == nullptr && !(ranks_.has_buffers() && ranks_.touches_a_buffer(work.accesses()))) [[likely]] {
      return nullptr;
    }
    return ranks_.launch(stream.actor(), sanitizer_.seen_by(stream.actor()), name, SourceLocation::here(),
                         work.accesses(), ordering != nullptr ? *ordering : RankOrdering());
  }

  void proceed_among_ranks(Submission& submission, const std::shared_ptr<RankChecker::PendingWork>& pending) {
    Stream& stream = submission.stream();
    if (pending == nullptr) [[likely]] {
      submission.proceed();
    } else if (submission.as<Work>().timing == Work::kOnCaller) {
      ranks_.enter(*pending);
      submission.proceed();
      ranks_.leave(*pending, /*has_failed=*/false);
    } else {
      stream.call([this, pending] { ranks_.enter(*pending); });
      submission.proceed();
      stream.call([this, pending, &stream] { ranks_.leave(*pending, stream.has_failed()); });
    }
  }

  void check_captured(const CaptureStep& step) {
    if (step.phase == CaptureStep::kNode) {
      const Recording::Node& node = *step.node;
      sanitizer_.launch_captured(step.capture, node.stream->actor(), node.after, node.work->label.name, node.place,
                                 node.work->accesses());
    } else {
      step.phase == CaptureStep::kBegin ? sanitizer_.begin_capture(step.capture) : sanitizer_.end_capture(step.capture);
    }
  }

  void order_after(Actor actor, const EventRecord& record) {
    if (const auto* clock = record.note<Clock>()) {
      sanitizer_.order_after(actor, *clock);
    }
  }

  [[gnu::noinline]] void wait_on_host(Submission& submission, const HostWait& wait) {
    if (wait.is_keel_only) {
      return submission.proceed();
    }
    // The clock is taken first, since other threads may launch during the wait.
    EventRecord awaited;
    if (wait.record == nullptr) {
      awaited.add_note(submission.has_stream() ? sanitizer_.clock_of(submission.stream().actor())
                                               : sanitizer_.clock_of_device(wait.device.index()));
    }
    submission.proceed();
    if (wait.has_finished) {
      order_after(Actor::host(), wait.record != nullptr ? *wait.record : awaited);
    }
  }

  void allocate(Submission& submission, Allocate& made) {
    if (made.memory == MemoryKind::kPinned) {
      made.alignment = sanitizer::GuardedBlock::page_size();
      made.room = 2 * round_up(std::min(made.bytes, SIZE_MAX / 8), made.alignment);
    }
    submission.proceed();
    if (made.memory == MemoryKind::kDevice) {
      sanitizer_.allocate(made.address, made.bytes, submission.stream().actor(), submission.stream().capture());
    } else if (made.memory == MemoryKind::kPinned) {
      sanitizer_.allocate(made.address, made.bytes, Actor::host());
    } else {
      const symmetric::Region& region = *made.region;
      sanitizer_.allocate(made.address, made.bytes, Actor::whole_device(region.device().index()));
      ranks_.allocate(
          {.start = made.address, .size = made.bytes, .pad_offset = region.pad_offset(), .pad_size = region.pad_size()},
          SourceLocation::here());
    }
  }

  void free(const Free& freed) {
    sanitizer_.free(freed.address);
    if (freed.memory == MemoryKind::kSymmetric) {
      ranks_.free(freed.address);
    }
  }

  void record_stream(const RecordStream& use, Actor stream) {
    use.is_undone ? sanitizer_.erase_stream(use.address, stream) : sanitizer_.record_stream(use.address, stream);
  }

  void meet_on_host(uint64_t channel, bool is_counted) {
    ranks_.meet_on_host(channel, is_counted, sanitizer_.clock_of(Actor::host()));
  }

  [[gnu::noinline]] void meet(Submission& submission, Rendezvous& meeting) {
    if (meeting.region != nullptr) {
      return share_histories(submission, meeting);
    }
    ranks::Team& team = meeting.team;
    uint64_t channel = std::hash<std::string>()(team.group);
    std::ranges::for_each(team.world_ranks, [&](uint64_t rank) { channel = channel_of({channel, rank}); });
    ranks_.set_rank(team.world_ranks[team.rank]);
    team.card.clock_log = ranks_.clock_log();
    team.greet = [this, channel](const std::vector<ranks::Card>& cards) {
      std::ranges::for_each(cards, [this](const ranks::Card& card) { ranks_.get_to_know(card.clock_log); });
      meet_on_host(channel, /*is_counted=*/true);
    };
    submission.proceed();
  }

  void share_histories(Submission& submission, Rendezvous& meeting) {
    using SharedHistory = Shared<sanitizer::History>;
    ranks::Team& team = meeting.team;
    const void* own = meeting.region->data();
    std::vector<std::shared_ptr<SharedHistory>> histories;
    team.card.history = ranks_.history_of(own);
    team.greet = [&histories, first = team.greet](const std::vector<ranks::Card>& cards) {
      first(cards);
      for (const ranks::Card& card : cards) {
        histories.push_back(SharedHistory::open(card.history));
      }
    };
    submission.proceed();
    for (int rank = 0; std::cmp_less(rank, histories.size()); ++rank) {
      if (rank != team.rank && histories[rank] && meeting.window->address(rank) != nullptr) {
        ranks_.attach(own, meeting.window->address(rank), team.world_ranks[rank], histories[rank]);
      }
    }
  }

  Sanitizer& sanitizer_;
  RankChecker ranks_;
};

}  // namespace

void start_checking_races(Sanitizer& sanitizer) {
  static auto* const observer = new Races(sanitizer);
  g_sanitizer = &sanitizer;
  add_observer(*observer);
}

void report(const sanitizer::Report& report, std::string_view device_type, bool is_repeat) {
  if (g_sanitizer != nullptr) {
    g_sanitizer->report(report);
  } else if (!is_repeat) {
    std::fputs(concat("\n", report.text(device_type), "\n").c_str(), stderr);
  }
}

}  // namespace keel::observers
