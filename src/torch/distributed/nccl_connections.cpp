#include "distributed/nccl_connections.h"

#include "core/backend.h"
#include "core/refusal.h"
#include "distributed/nccl_rules.h"
#include "distributed/watching.h"

namespace keel::distributed {
namespace {

uint64_t identity_of(int device) { return c10::get_hash(ranks::machine_name(), backend::identity_of(device)) | 1U; }

collectives::Target bytes_of(uint64_t& identity) { return std::as_writable_bytes(std::span(&identity, 1)); }

void reject_duplicate(const std::string& who, std::optional<int> device) {
  reject(nccl::invalid_usage(concat("Duplicate GPU detected : ", who, " both on ",
                                    device ? concat("CUDA device ", *device) : "one CUDA device",
                                    "\nkeel: each rank needs a device of its own. Call torch.cuda.set_device() before "
                                    "the first collective.")));
}

}  // namespace

void NcclConnections::connect_all(const char* name, int device) {
  connect(name, device, Lane(), [](collectives::Communicator& communicator, Lane, Identities& all) {
    const collectives::Source mine = bytes_of(all[communicator.peers().roster().rank]);
    std::vector<collectives::Target> theirs(all.size());
    std::ranges::transform(all, theirs.begin(), bytes_of);
    communicator.move({"its first collective on a device, which sets up NCCL"}, /*shared=*/true,
                      std::vector(all.size(), mine), theirs);
  });
}

void NcclConnections::connect_pair(const char* name, int device, Lane lane) {
  connect(name, device, lane, [](collectives::Communicator& communicator, Lane pair, Identities& all) {
    const int rank = communicator.peers().roster().rank;
    // A link's sends wait, so the two take turns.
    for (const bool sends : {rank <= pair.peer, rank > pair.peer}) {
      sends ? communicator.pipes(pair.set).send(pair.peer, bytes_of(all[rank]))
            : communicator.pipes(pair.set).receive(pair.peer, bytes_of(all[pair.peer]));
    }
  });
}

std::optional<int> NcclConnections::used_device() {
  const std::scoped_lock lock(mutex_);
  return made_.empty() ? std::nullopt : std::optional(made_.begin()->first);
}

void NcclConnections::connect(const char* name, int device, Lane lane, Trade trade) {
  std::unique_lock lock(mutex_);
  const auto is_this_one = [&](const auto& made) {
    return made.second == lane && (made.first == device || lane != Lane());
  };
  if (std::ranges::any_of(made_, is_this_one)) {
    return;
  }
  made_.emplace(device, lane);
  lock.unlock();
  try {
    meet(name, device, lane, trade);
  } catch (...) {
    lock.lock();
    made_.erase({device, lane});
    throw;
  }
}

void NcclConnections::meet(const char* name, int device, Lane lane, Trade trade) {
  const ranks::Roster& roster = group_.peers().roster();
  if (ranks_ > 1 && lane == Lane()) {
    backend::add_overhead(backend::device(device), backend::kCommunicatorBytes);
  }
  if (backend::settings().is_alone) {
    return;
  }
  const auto identities = std::make_shared<Identities>(roster.size());
  (*identities)[roster.rank] = identity_of(device);
  Stream& stream = group_.own_stream(device, lane);
  group_.queue(stream, lane, std::nullopt, call_here(name),
               [=](collectives::Communicator& communicator) { trade(communicator, lane, *identities); });
  stream.synchronize();
  check_distinct(*identities, device);
}

// Every rank of the communicator fails, so that none is left waiting.
void NcclConnections::check_distinct(const Identities& identities, int device) const {
  const uint64_t mine = identities[group_.peers().roster().rank];
  const bool is_shared = std::ranges::count(identities, mine) > 1;
  for (auto one = identities.begin(); one != identities.end(); ++one) {
    const auto twin = std::find(one + 1, identities.end(), *one);
    if (*one != 0 && twin != identities.end() && (*one == mine || !is_shared)) {
      reject_duplicate(concat("rank ", one - identities.begin(), " and rank ", twin - identities.begin()),
                       is_shared ? std::optional(device) : std::nullopt);
    }
  }
}

}  // namespace keel::distributed
