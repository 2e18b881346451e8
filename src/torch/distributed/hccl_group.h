#pragma once

#include "core/backend.h"
#include "distributed/process_group.h"

namespace keel::distributed {

// Keel's backend under torch_npu's name, whose programs may ask for its streams.
class HcclGroup final : public ProcessGroup {
 public:
  HcclGroup(const c10::intrusive_ptr<c10d::Store>& store, const ranks::Roster& roster, const MakeGloo& make_gloo)
      : ProcessGroup(store, roster, make_gloo, "hccl") {}

  int collective_stream_id(c10::Device device) const {
    return group()->own_stream(backend::checked_index(device), Lane()).id();
  }

  // Returns the stream of the sends to the peer, or else of the receives, or -1 before the first of either.
  int pair_stream_id(c10::Device device, int peer) const {
    const int index = backend::checked_index(device);
    for (const auto kind : {Lane::kSends, Lane::kReceives}) {
      if (const Lane lane{.kind = kind, .peer = checked_rank(peer)}; group()->has_own_stream(index, lane)) {
        return group()->own_stream(index, lane).id();
      }
    }
    return -1;
  }
};

}  // namespace keel::distributed
