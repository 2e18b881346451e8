#include "observers/unwritten.h"

#include <thread>

#include "commands/memory_commands.h"
#include "memory/block.h"
#include "runtime/process.h"
#include "sanitizer/kernel_dataflow.h"
#include "sanitizer/limits.h"
#include "sanitizer/poison.h"

namespace keel::observers {
namespace {

using sanitizer::PlainDataflow;
using sanitizer::Unwritten;

// Work that does not run must stay cheap.
constexpr size_t kMostElementsIfSkipped = size_t{1} << 22;

// A queued copy's pinned source may still be arriving, so only a source that the call itself reads is looked at.
std::vector<Unwritten::Run> poison_in(const Submission& submission, const Work& work) {
  if (work.timing != Work::kQueued && submission.replacement == nullptr) {
    for (const Access& access : work.accesses()) {
      if (access.side == Access::kHost && access.mode == Access::kRead && access.bytes.dense()) {
        return sanitizer::find_poison({access.address(), access.bytes.run_bytes()});
      }
    }
  }
  return {};
}

// Nearly all work reads nothing that is unwritten.
bool follow_if_plain(Unwritten& state, std::span<const Access> accesses) {
  if (std::ranges::any_of(accesses, [&](const Access& access) { return access.reads() && state.find(access.bytes); })) {
    return false;
  }
  for (const Access& access : accesses) {
    if (access.writes()) {
      state.remove(access.bytes);
    }
  }
  return true;
}

}  // namespace

void UnwrittenObserver::observe(Submission& submission) {
  const Command::Kind kind = submission.kind();
  if (submission.command().is_work()) {
    if (std::ranges::any_of(submission.as<Work>().accesses(), &Access::is_bound)) [[unlikely]] {
      return follow_kernel(submission);
    }
    follow(submission, submission.as<Work>());
  } else if (kind == Command::kFree && !tracker_.is_idle() && submission.as<Free>().block != nullptr) {
    forget({submission.as<Free>().address, submission.as<Free>().block->size});
  } else if (kind == Command::kUninitialize && t_watches_unwritten) {
    const auto& fresh = submission.as<Uninitialize>();
    const sanitizer::Allocation origin{
        .owner = submission.stream().actor(), .size = fresh.storage_bytes, .place = SourceLocation::here()};
    tracker_.add([bytes = fresh.bytes, origin](Unwritten& state) { state.add(bytes, origin); });
  }
  submission.proceed();
  // A replay may have left unwritten bytes in a graph's free memory.
  if (kind == Command::kAllocate && !tracker_.is_idle() && submission.as<Allocate>().block != nullptr) {
    forget({submission.as<Allocate>().address, submission.as<Allocate>().block->size});
  }
}

void UnwrittenObserver::check_read(Actor stream, std::string_view op, const Access& access) {
  if (!tracker_.is_idle()) {
    tracker_.add(
        update_for(std::make_shared<PlainDataflow>(std::span(&access, 1), PlainDataflow::kAreUsed), stream, op, {}, 0));
  }
}

void UnwrittenObserver::catch_up() {
  if (process::forked() || !tracker_.has_backlog()) {
    return;
  }
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  wait_until([&] {
    if (!tracker_.has_backlog()) {
      return true;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return std::chrono::steady_clock::now() > deadline;
  });
  if (tracker_.has_backlog()) {
    sanitizer::note_limit("reads of unwritten memory and the faults of kernels: a stream had not yet got that far");
  }
}

void UnwrittenObserver::follow(const Submission& submission, Work& work) {
  Runs poisoned = poison_in(submission, work);
  const auto follow_at_once = [&](Unwritten& state) { return follow_if_plain(state, work.accesses()); };
  if (poisoned.empty() && (tracker_.is_idle() || tracker_.try_now(follow_at_once))) [[likely]] {
    return;
  }
  Dataflow flow = work.dataflow();
  if (flow == nullptr) {
    const auto unless_copied =
        work.kind == Command::kCollective ? PlainDataflow::kAreUnknown : PlainDataflow::kAreIgnored;
    flow = std::make_shared<PlainDataflow>(work.accesses(),
                                           work.kind == Command::kCopy ? PlainDataflow::kAreCopied : unless_copied);
  }
  Stream& stream = submission.stream();
  const bool runs = submission.replacement == nullptr;
  auto update = update_for(flow, stream.actor(), work.reported_name(), std::move(poisoned),
                           runs ? sanitizer::Dataflow::kMostElements : kMostElementsIfSkipped);
  if (!flow->has_selectors() || !runs || !stream.device().driver().host_addressable()) {
    tracker_.add(std::move(update));
  } else if (work.timing == Work::kOnCaller) {
    work.wait_for_stream();
    flow->read_selectors();
    tracker_.add(std::move(update));
  } else {
    tracker_.add_after(stream, [flow] { flow->read_selectors(); }, std::move(update));
  }
}

// The backlog also lets catch_up() wait for the kernel's other reports.
void UnwrittenObserver::follow_kernel(Submission& submission) {
  const auto flow = std::make_shared<sanitizer::KernelDataflow>(submission.as<Work>().accesses());
  tracker_.add([flow](const Unwritten& state) { flow->begin(state); });
  submission.dataflow = &flow;
  submission.proceed();
  tracker_.add_after(submission.stream(), [] {}, [flow](Unwritten& state) { flow->end(state); });
}

void UnwrittenObserver::forget(const Footprint& bytes) {
  const auto remove = [bytes](Unwritten& state) {
    state.remove(bytes);
    return true;
  };
  if (!tracker_.try_now(remove)) {
    tracker_.add(remove);
  }
}

// The poisoned runs are the host's memory, which counts as unwritten only while the work reads it.
sanitizer::UnwrittenTracker::Update UnwrittenObserver::update_for(Dataflow flow, Actor stream, std::string_view op,
                                                                  Runs poisoned, size_t most_elements) {
  return [this, flow = std::move(flow), stream, op = std::string(op), poisoned = std::move(poisoned), most_elements,
          place = SourceLocation::here(), is_reported = t_watches_unwritten](Unwritten& state) {
    for (const Unwritten::Run& run : poisoned) {
      state.add({run.begin, run.end - run.begin}, run.origin);
    }
    for (const sanitizer::Allocation& origin : flow->apply(state, most_elements)) {
      const auto use = [](Actor actor, std::string_view name, const SourceLocation* at) {
        return sanitizer::Use{.moment = {.actor = actor, .time = 0}, .op = name, .place = at, .written = false};
      };
      if (is_reported) {
        sanitizer_.report({.kind = sanitizer::Report::Kind::kUnwritten,
                           .first = use(origin.owner, "aten::empty", origin.place),
                           .second = use(stream, op, place),
                           .allocation = origin});
      }
    }
    for (const Unwritten::Run& run : poisoned) {
      state.remove({run.begin, run.end - run.begin});
    }
  };
}

}  // namespace keel::observers
