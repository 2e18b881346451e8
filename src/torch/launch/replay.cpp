#include "launch/replay.h"

#include <ranges>

#include "allocators/pinned_allocator.h"
#include "core/backend.h"
#include "runtime/range_map.h"

namespace keel::ops {
namespace {

using Node = observers::Recording::Node;

// Branches and replaying streams beyond these share streams, which only adds order.
constexpr size_t kMostSideStreams = 16;
constexpr size_t kSetsOfSideStreams = 4;

bool conflict(const Node& a, const Node& b) {
  return std::ranges::any_of(a.work->accesses(), [&](const Access& first) {
    return std::ranges::any_of(b.work->accesses(), [&](const Access& second) {
      return (first.writes() || second.writes()) && first.bytes.intersects(second.bytes);
    });
  });
}

// One branch's nodes so far, with an index that spares a long branch a search for each node of another.
struct Branch {
  explicit Branch(Stream* stream) : stream(stream) {}

  struct Run {
    uintptr_t begin;
    uintptr_t end;
    size_t count;  // The latest node to span these bytes is the branch's `count`-th.
  };

  void add(size_t index, const Node& node) {
    nodes.push_back(index);
    for (const Access& access : node.work->accesses()) {
      spans[access.writes() ? 1 : 0].insert(
          {.begin = access.bytes.begin(), .end = access.bytes.end(), .count = nodes.size()});
    }
  }

  // No node after this many conflicts with the given one.
  size_t count_that_may_conflict(const Node& node) const {
    size_t count = 0;
    for (const Access& access : node.work->accesses()) {
      for (const RangeMap<Run>& runs : std::span(spans).last(access.writes() ? 2 : 1)) {
        for (const Run& run : runs.between(access.bytes.begin(), access.bytes.end())) {
          count = std::max(count, run.count);
        }
      }
    }
    return count;
  }

  Stream* stream;
  std::vector<size_t> nodes;
  std::array<RangeMap<Run>, 2> spans;  // The index is whether they were written.
  std::map<size_t, size_t> awaited;    // For each other branch, it has waited for this many nodes.
};

// Graphs may share memory, so two threads' replays must not be interleaved on a stream.
Turn& turn_of(const Stream& stream) {
  static auto* const turns = new std::array<std::array<Turn, Device::kMaxStreams>, kMaxDevices>;
  return (*turns)[stream.device().index()][stream.id()];
}

Stream& stream_for_branch(Stream& replaying, size_t branch) {
  if (branch == 0) {
    return replaying;
  }
  static auto* const mutex = new std::mutex;
  static auto* const streams = new std::map<std::tuple<int, size_t, size_t>, Stream*>;
  const std::scoped_lock lock(*mutex);
  Stream*& stream =
      (*streams)[{replaying.device().index(), replaying.id() % kSetsOfSideStreams, branch % kMostSideStreams}];
  return *(stream = stream != nullptr ? stream : &replaying.device().lease_stream());
}

}  // namespace

Replay::Replay(const observers::Recording& recording, GraphInputs& inputs)
    : recording_(recording), inputs_(inputs), last_(recording.origin().device(), /*timing=*/false) {
  for (const Node& node : recording.nodes()) {
    if (node.work->host_storage.has_value()) {
      pinned_users_.push_back(node.work.get());
    }
  }
  links_.resize(recording.nodes().size());
  if (std::ranges::any_of(recording.nodes(), [&](const Node& node) { return node.stream != &recording.origin(); })) {
    link_branches();
  }
}

// The allocator saw no work during the capture, so it may have given two branches one block. Memory links them too.
void Replay::link_branches() {
  const std::vector<Node>& nodes = recording_.nodes();
  std::vector<Branch> branches{Branch(&recording_.origin())};
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Node& node = nodes[index];
    const size_t own = std::ranges::find(branches, node.stream, &Branch::stream) - branches.begin();
    if (own == branches.size()) {
      branches.emplace_back(node.stream);
    }
    for (size_t other = 0; other < branches.size(); ++other) {
      const std::vector<size_t>& theirs = branches[other].nodes;
      size_t& awaited = branches[own].awaited[other];
      const auto is_before = [&](size_t each) { return node.after.includes(nodes[each].moment); };
      const size_t ordered =
          std::max<size_t>(awaited, std::ranges::partition_point(theirs, is_before) - theirs.begin());
      size_t needed = other == own ? 0 : std::max(ordered, branches[other].count_that_may_conflict(node));
      while (needed > ordered && !conflict(node, nodes[theirs[needed - 1]])) {
        --needed;
      }
      if (needed > awaited) {
        awaited = needed;
        links_[index].awaits.push_back(theirs[needed - 1]);
        links_[theirs[needed - 1]].done = std::make_unique<ProgramEvent>(node.stream->device(), /*timing=*/false);
      }
    }
    links_[index].branch = own;
    branches[own].add(index, node);
  }
  branches_ = branches.size();
}

void Replay::enqueue_on(Stream& stream) {
  Capture::forbid(stream, "replaying a graph");
  // NOLINTNEXTLINE(modernize-use-scoped-lock): a Turn cannot be tried, so they are taken in this order.
  const std::scoped_lock turn(turn_of(stream));
  const std::scoped_lock own_turn(turn_);
  inputs_.check(stream, [&] { enqueue_nodes(stream); });
}

void Replay::enqueue_nodes(Stream& stream) {
  for (const Work* work : pinned_users_) {
    const auto& pinned = std::any_cast<const c10::Storage&>(work->host_storage);
    const Footprint& bytes = std::ranges::find(work->accesses(), Access::kHost, &Access::side)->bytes;
    TORCH_CHECK(bytes.empty() || Footprint(pinned.data(), pinned.nbytes()).covers(bytes),
                "The graph cannot be replayed: it copies pinned memory that has been freed by a resize");
    pinned_allocator().record_event(pinned.data_ptr().get(), pinned.data_ptr().get_context(),
                                    backend::torch_stream(stream));
  }
  if (last_stream_ != nullptr && last_stream_ != &stream) {
    last_.block(stream);
  }
  c10::SmallVector<Stream*, 4> streams{&stream};
  while (streams.size() < branches_) {
    wait_stream(*streams.emplace_back(&stream_for_branch(stream, streams.size())), stream);
  }
  for (size_t index = 0; index < links_.size(); ++index) {
    const auto& [branch, awaits, done] = links_[index];
    for (const size_t other : awaits) {
      links_[other].done->block(*streams[branch]);
    }
    enqueue(*streams[branch], *recording_.nodes()[index].work);
    if (done) {
      done->record(*streams[branch]);
    }
  }
  std::for_each(streams.begin() + 1, streams.end(), [&](Stream* side) { wait_stream(stream, *side); });
  last_.record(stream);
  last_stream_ = &stream;
}

}  // namespace keel::ops
