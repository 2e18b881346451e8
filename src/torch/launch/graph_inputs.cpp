#include "launch/graph_inputs.h"

#include "core/backend.h"
#include "observers/races.h"
#include "runtime/process.h"
#include "runtime/words.h"

namespace keel::ops {
namespace {

// The pool of each graph that exists.
struct GraphPools {
  std::mutex mutex;
  std::multiset<memory::PoolId> ids;
};

GraphPools& graph_pools() {
  static auto* const instance = new GraphPools;
  return *instance;
}

// Another graph's result may be dropped: only captures allocate there, and that graph goes on writing it.
bool is_kept_by_a_graph(const GraphInput& input) {
  const std::scoped_lock lock(graph_pools().mutex);
  return graph_pools().ids.contains(input.pool);
}

}  // namespace

GraphInputs::GraphInputs(Stream& origin, memory::PoolId pool) : origin_(origin), pool_(pool) {
  const std::scoped_lock lock(graph_pools().mutex);
  graph_pools().ids.insert(pool_);
}

GraphInputs::~GraphInputs() {
  if (!process::forked()) {
    const std::scoped_lock lock(graph_pools().mutex);
    graph_pools().ids.erase(graph_pools().ids.find(pool_));
  }
}

void GraphInputs::add(const observers::Recording::Node& node) {
  for (const Access& access : node.work->accesses()) {
    if (access.side == Access::kDevice && !access.bytes.empty()) {
      add(access, node);
    }
  }
}

void GraphInputs::add(const Access& access, const observers::Recording::Node& node) {
  const auto input = GraphInput::at(origin_.device(), access.bytes.begin());
  if (input == nullptr || input->symmetric) {
    symmetric_memory_.insert(backend::symmetric_heap().hold(access.address()));
  }
  if (input == nullptr || input->pool == pool_) {
    return;
  }
  User now{.name = node.work->label.name,
           .place = node.place,
           .writes = access.writes(),
           .range = {access.bytes.begin(), access.bytes.end()}};
  User& known = users_.try_emplace(input, now).first->second;
  now.range =
      known.range = {std::min(known.range.first, now.range.first), std::max(known.range.second, now.range.second)};
  if (now.writes && !known.writes) {
    known = std::move(now);
  }
}

void GraphInputs::check(Stream& stream, const std::function<void()>& replay) {
  std::vector<memory::Allocator::Range> freed;
  for (const auto& [input, user] : users_) {
    if (input->freed && !is_kept_by_a_graph(*input)) [[unlikely]] {
      report(*input, user, stream);
    }
    if (input->freed && !input->symmetric) [[unlikely]] {
      freed.push_back(user.range);
    }
  }
  if (freed.empty()) {
    replay();
    return;
  }
  TORCH_CHECK(backend::allocator(stream.device().index()).use_freed(freed, replay), g_words.runtime,
              " error: an illegal memory access was encountered: the graph uses memory that has been freed and given "
              "back to the driver, so it was not replayed. The report on standard error names the tensor.");
}

void GraphInputs::report(const GraphInput& input, const User& user, const Stream& stream) {
  const auto use = [&](const Stream& where, const SourceLocation* place) {
    return sanitizer::Use{
        .moment = {.actor = where.actor(), .time = 0}, .op = user.name, .place = place, .written = user.writes};
  };
  const sanitizer::Report report{.kind = sanitizer::Report::Kind::kFreed,
                                 .first = use(origin_, user.place),
                                 .second = use(stream, SourceLocation::here()),
                                 .allocation = {.owner = stream.actor(), .size = input.size, .place = input.freed_at}};
  observers::report(report, target().name, /*is_repeat=*/!reported_.insert(&input).second);
}

}  // namespace keel::ops
