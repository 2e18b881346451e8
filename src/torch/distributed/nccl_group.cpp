#include "distributed/nccl_group.h"

#include <algorithm>

#include "core/backend.h"
#include "core/refusal.h"
#include "distributed/nccl_rules.h"

namespace keel::distributed {

using collectives::Route;

NcclGroup::NcclGroup(const c10::intrusive_ptr<c10d::Store>& store, const ranks::Roster& roster,
                     const MakeGloo& make_gloo)
    : ProcessGroup(store, roster, make_gloo, "nccl", /*follows_nccl=*/true),
      make_gloo_(make_gloo),
      connections_(*group(), store, roster.size()) {}

c10::intrusive_ptr<c10d::Backend> NcclGroup::split(const c10::intrusive_ptr<c10d::Store>& store,
                                                   const std::vector<int>& ranks,
                                                   const c10::intrusive_ptr<Options>& options) {
  ++split_count_;
  const auto own = std::ranges::find(ranks, rank_);
  if (own == ranks.end()) {
    return nullptr;
  }
  ranks::Roster roster{.rank = static_cast<int>(own - ranks.begin()),
                       .world_ranks = {},
                       .timeout = options->timeout,
                       .group = options->group_name};
  for (const int rank : ranks) {
    roster.world_ranks.push_back(static_cast<int>(getBackendOptions()->global_ranks_in_group.at(rank)));
  }
  auto part = c10::make_intrusive<NcclGroup>(store, roster, make_gloo_);
  part->getBackendOptions()->group_name = options->group_name;
  if (const auto device = getBoundDeviceId()) {
    part->eagerConnectSingleDevice(*device);
  }
  return part;
}

void NcclGroup::eagerConnectSingleDevice(at::Device device) {
  connect("new_group", device);
  is_eager_ = true;
}

void NcclGroup::connect(const char* name, at::TensorList tensors) {
  if (!tensors.empty()) {
    connect(name, tensors[0].device());
  }
}

void NcclGroup::connect(const char* name, c10::Device device) {
  if (const auto bound = getBoundDeviceId(); bound && *bound != device) {
    reject(refusal<c10::DistBackendError>(
        "Attempt to perform collective on tensor not on device passed to init_process_group\nTensor found on device ",
        device, " but backend constrained to ", *bound));
  }
  connections_.connect_all(name, backend::checked_index(device));
}

// Given no device, ProcessGroupNCCL guesses one, and never the current one.
ProcessGroup::Result NcclGroup::barrier(const c10d::BarrierOptions& options) {
  c10d::BarrierOptions placed = options;
  if (placed.device_ids.empty()) {
    const auto by_rank = static_cast<int>(getBackendOptions()->global_ranks_in_group[rank_] % backend::device_count());
    const auto bound = getBoundDeviceId();
    placed.device_ids.push_back(bound ? bound->index() : connections_.used_device().value_or(by_rank));
  }
  connect("barrier", backend::torch_device(static_cast<int>(placed.device_ids[0])));
  return ProcessGroup::barrier(placed);
}

ProcessGroup::Result NcclGroup::send(Tensors& tensors, int peer, int /*tag*/) {
  return point_to_point("send", tensors, {.kind = Route::kSends, .peer = checked_rank(peer)});
}

ProcessGroup::Result NcclGroup::recv(Tensors& tensors, int peer, int /*tag*/) {
  return point_to_point("recv", tensors, {.kind = Route::kReceives, .peer = checked_rank(peer)});
}

// A batch is one operation in the lane of the collectives, whose parts run side by side. A call outside a batch takes
// that lane too if the group was connected eagerly, and otherwise one that both directions between the two share.
ProcessGroup::Result NcclGroup::point_to_point(const char* name, Tensors& tensors, Route route) {
  nccl::check_dense_for_transfer(tensors);
  nccl::check_type(tensors);
  if (tensors.empty()) {
    connect(name, tensors);
    return transfer(tensors, route, route);
  }
  if (coalesced() != nullptr) {
    connect(name, tensors);
    batched_ = tensors[0];
    Operation fork(group(), name, batched_, /*async=*/true);
    fork.fence();
    return transfer(tensors, route, route);
  }
  if (is_eager_) {
    connect(name, tensors);
    return transfer(tensors, route, Lane());
  }
  route.set = collectives::Link::kPairPipes;
  const Lane pair{.kind = Route::kSends, .peer = route.peer, .set = route.set};
  connections_.connect_pair(name, backend::checked_index(tensors[0].device()), pair);
  return transfer(tensors, route, pair);
}

ProcessGroup::Result NcclGroup::endCoalescing() {
  release_receives();
  if (const at::Tensor any = std::exchange(batched_, {}); any.defined() && coalesced() != nullptr) {
    Operation join(group(), "batch_isend_irecv", any, /*async=*/true);
    for (const auto& part : *coalesced()) {
      part->event().block(backend::current_stream(any.device().index()));
    }
    join.fence();
    coalesced()->push_back(join.complete());
  }
  return ProcessGroup::endCoalescing();
}

}  // namespace keel::distributed
