#include "distributed/host_meetings.h"

#include <torch/library.h>

#include <map>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "commands/rank_commands.h"
#include "commands/rank_ordering.h"
#include "core/library.h"
#include "core/silence.h"
#include "distributed/store_team.h"
#include "distributed/watching.h"
#include "runtime/process.h"

namespace keel::distributed {
namespace {

using GroupPointer = c10::intrusive_ptr<c10d::ProcessGroup>;

constexpr const char* kGroupParameter = "process_group";

// Only the collectives are watched in which it is certain whom a rank needs: the root if there is one, or else all.
const char* watched_name(const std::string& op) {
  static const std::map<std::string, const char*> kNames{{"c10d::barrier", "Gloo's barrier"},
                                                         {"c10d::allreduce_", "Gloo's all_reduce"},
                                                         {"c10d::allgather_", "Gloo's all_gather"},
                                                         {"c10d::_allgather_base_", "Gloo's all_gather"},
                                                         {"c10d::broadcast_", "Gloo's broadcast"}};
  const auto found = kNames.find(op);
  return found != kNames.end() ? found->second : nullptr;
}

// The count goes by the group's object, since a name may come again.
uint64_t count_collective(const GroupPointer& group) {
  using Weak = c10::weak_intrusive_ptr<c10d::ProcessGroup>;
  static auto* const mutex = new std::mutex;
  static auto* const counts = new std::map<Weak, uint64_t>;
  const std::scoped_lock lock(*mutex);
  return ++(*counts)[Weak(group)];
}

bool wait_briefly(c10d::Work& work) {
  try {
    return work.wait(ranks::Duration(kWaitSliceMs));
  } catch (const std::exception&) {
    return work.isCompleted();  // Its error is raised when the program waits.
  }
}

struct HostCall {
  GroupPointer group;
  const char* name;
  uint64_t sequence;
  uint64_t number;
  std::optional<int64_t> root;
};

void wait_watched(ranks::Watch& watch, const HostCall& call, c10d::Work& work) {
  const auto start = std::chrono::steady_clock::now();
  if (wait_briefly(work)) {
    return;
  }
  ranks::Roster roster = roster_of(*call.group);
  roster.cards = expected_cards(roster);
  const ranks::Call here = call_here(call.name);
  wait_until([&] {
    const auto waited = std::chrono::duration_cast<ranks::Duration>(std::chrono::steady_clock::now() - start);
    ranks::Waiting waiting{.roster = roster, .call = here, .stream = nullptr, .waited = waited};
    for (int rank = 0; std::cmp_less(rank, roster.cards.size()); ++rank) {
      if (call.root.value_or(rank) == rank &&
          !watch.has_made_calls(roster.cards[rank].status, call.sequence, call.number)) {
        waiting.missing.push_back({.rank = rank});
      }
    }
    if (const auto report = watch.check_for_deadlock(waiting)) {
      process::note_failure_raised();
      C10_THROW_ERROR(DistBackendError, concat("keel: ", call.name, " failed: ", *report));
    }
    return wait_briefly(work);
  });
}

class HostKernel final : public c10::OperatorKernel {
 public:
  explicit HostKernel(const c10::OperatorHandle& op)
      : inner_(op.getComputedKernelForDispatchKey(c10::DispatchKey::CPU)), name_(watched_name(op.schema().name())) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) const {
    const c10::FunctionSchema& schema = op.schema();
    const auto argument = [&](const char* name) {
      const auto index = schema.argumentIndexWithName(name);
      return index ? torch::jit::peek(*stack, *index, schema.arguments().size()) : c10::IValue();
    };
    const GroupPointer group = argument(kGroupParameter).toCustomClass<c10d::ProcessGroup>();
    const bool is_collective = argument("tag").isNone();
    const HostCall call{.group = group,
                        .name = name_,
                        .sequence = channel_of({c10::get_hash(group->getGroupName(), is_collective)}),
                        .number = is_collective ? count_collective(group) : 0,
                        .root = argument("root_rank").toOptional<int64_t>()};
    submit(HostCollective(call.sequence, /*is_counted=*/is_collective));
    ranks::Watch* watch = is_collective ? started_watch() : nullptr;
    if (watch != nullptr) {
      watch->note_calls(call.sequence, call.number);
    }
    const bool is_watched = watch != nullptr && name_ != nullptr && !argument("async_op").toBool() &&
                            group->getBackend(c10::DeviceType::CPU)->getBackendName() == "gloo";
    inner_.callBoxed(op, keys, stack);
    if (is_watched) {
      wait_watched(*watch, call, *stack->back().toCustomClass<c10d::Work>());
    }
  }

 private:
  const c10::SafeKernelFunction inner_;
  const char* const name_;
};

}  // namespace

void watch_host_meetings() {
  const Silence silence;  // Each kernel replaces PyTorch's, which it calls.
  auto& library = new_library("c10d", c10::DispatchKey::CPU);
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = name.name.starts_with("c10d::") ? c10::Dispatcher::singleton().findSchema(name) : std::nullopt;
    if (op && op->schema().argumentIndexWithName(kGroupParameter) &&
        op->hasKernelForDispatchKey(c10::DispatchKey::CPU)) {
      library.impl(c10::toString(name).c_str(),
                   torch::CppFunction::makeFromBoxedFunctor(std::make_unique<HostKernel>(*op)));
    }
  }
}

}  // namespace keel::distributed
