#pragma once

#include "commands/synchronize.h"
#include "launch/graph_inputs.h"
#include "observers/capture.h"

namespace keel::ops {

// Submits a recording's work again, so that it is checked, timed and counted like any other.
//
// The branch that began the capture runs on the replaying stream. As on CUDA, the others do not run on the streams that
// they were captured from, whose other work must not hold them up. They get streams that Keel keeps for this.
class Replay {
 public:
  Replay(const observers::Recording& recording, GraphInputs& inputs);

  void enqueue_on(Stream& stream);

 private:
  // One node's place among the branches.
  struct Links {
    size_t branch = 0;
    std::vector<size_t> awaits;
    std::unique_ptr<ProgramEvent> done;  // It exists if another node awaits this one.
  };

  void link_branches();
  void enqueue_nodes(Stream& stream);

  const observers::Recording& recording_;
  GraphInputs& inputs_;
  std::vector<const Work*> pinned_users_;
  size_t branches_ = 1;
  std::vector<Links> links_;
  Turn turn_;
  ProgramEvent last_;  // As on CUDA, a graph's replays run one after another, whichever streams they are on.
  const Stream* last_stream_ = nullptr;
};

}  // namespace keel::ops
