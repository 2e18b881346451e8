#include "ops/graph.h"

#include <ATen/core/GraphImplInterface.h>

#include <cstring>
#include <fstream>

#include "device/generator.h"
#include "device/profiler.h"
#include "device/sanitizing.h"
#include "device/staging.h"
#include "ops/launch.h"
#include "ops/library.h"
#include "ops/plan_cache.h"
#include "ops/submit.h"
#include "runtime/process.h"

namespace keel::ops {
namespace {

// The life of one torch.accelerator.Graph.
class GraphHandle final : public at::GraphImplInterface {
 public:
  GraphHandle() = default;
  GraphHandle(const GraphHandle&) = delete;
  GraphHandle& operator=(const GraphHandle&) = delete;
  ~GraphHandle() override { release(); }

  // Only the capturing streams are restricted, in every mode.
  void capture_begin(c10::MempoolId_t pool, at::GraphCaptureMode /*mode*/) override {
    TORCH_CHECK(!graph_, "This graph already holds a capture. To capture another, call reset() or make a new graph.");
    Stream& stream = backend::current_stream(backend::current_device());
    auto graph = std::make_shared<Graph>(stream, pool.second != 0 ? pool.second : backend::new_pool_id());
    graph->begin();
    backend::allocator(stream.device().index()).use_pool(graph->pool());
    graph_ = std::move(graph);
  }

  void capture_end() override {
    TORCH_CHECK(graph_ && !complete_, "capture_end() was called without capture_begin()");
    try {
      TORCH_CHECK(&backend::current_stream(graph_->origin().device().index()) == &graph_->origin(),
                  "Capture must end on the same stream it began on.");
      graph_->end();
    } catch (...) {
      release();
      throw;
    }
    complete_ = true;
  }

  void instantiate() override { captured("instantiate"); }  // The records are ready to run as they are.
  void replay() override { captured("replay").replay(backend::current_stream(graph_->origin().device().index())); }
  void reset() override { release(); }
  c10::MempoolId_t pool() const override { return {0, captured("pool").pool()}; }
  void enable_debug_mode() override {}  // debug_dump() always works.

  void debug_dump(const std::string& path) override {
    const Graph& graph = captured("debug_dump");
    std::ofstream file(path);
    graph.describe(file);
    TORCH_CHECK(file.flush(), "Cannot write to ", path);
  }

 private:
  const Graph& captured(const char* function) const {
    TORCH_CHECK(complete_, "Called ", function, "() on a graph without a preceding successful capture.");
    return *graph_;
  }

  void release() noexcept {
    if (graph_ && !process::forked()) {
      graph_->abandon();
      drain_quietly(graph_->origin().device());  // The allocator does not know that replays use the pool's free blocks.
      backend::allocator(graph_->origin().device().index()).drop_pool(graph_->pool());
    }
    graph_ = nullptr;
    complete_ = false;
  }

  std::shared_ptr<Graph> graph_;
  bool complete_ = false;
};

}  // namespace

void register_graphs() {
  at::GraphImplRegistry()->Register("KEEL",
                                    [](at::GraphImplArgs /*arguments*/) { return std::make_unique<GraphHandle>(); });
}

void Graph::add_launch(Stream& stream, PlanRef plan, const Record& record, at::Generator generator) {
  const auto lock = step(stream);
  if (generator.defined()) {
    generators_.push_back(std::move(generator));
  }
  steps_->emplace_back(Launch{.plan = std::move(plan), .record = record});
}

void Graph::add_copy(Stream& stream, void* to, const void* from, size_t bytes, KeelCopyKind kind) {
  const auto lock = step(stream);
  steps_->emplace_back(Copy{.to = to, .from = from, .bytes = bytes, .kind = kind});
}

void Graph::add_accesses(std::string_view op, std::span<const sanitizer::Operand> operands) {
  const std::scoped_lock lock(mutex_);
  accesses_.emplace_back(concat(op, " in a graph"), std::vector(operands.begin(), operands.end()));
}

void Graph::keep(c10::Storage storage) {
  const std::scoped_lock lock(mutex_);
  kept_.push_back(std::move(storage));
}

void Graph::replay(Stream& stream) const {
  forbid(stream, "replaying a graph");
  std::vector<RandomState> random(generators_.size());
  std::ranges::transform(generators_, random.begin(), next_random_state);
  if (Staging::needed() || Library::queues_its_own_work() || Profiled::active()) {
    submit_each(random, stream);
  } else {
    stream.call([steps = steps_, random = std::move(random), &stream] { run_all(*steps, random, stream); });
  }
  for (const auto& [op, operands] : accesses_) {
    g_sanitizer->launch(actor_of(stream), op, operands);
  }
  finish_launch("a graph's replay", stream);
}

void Graph::run_all(const Steps& steps, std::span<const RandomState> random, Stream& stream) noexcept {
  auto next_random = random.begin();
  for (const auto& step : steps) {
    const auto* launch = std::get_if<Launch>(&step);
    if (const auto* copy = std::get_if<Copy>(&step)) {
      std::memcpy(copy->to, copy->from, copy->bytes);
    } else if (launch->plan->op.generator < 0) {
      run_record(*launch->plan, launch->record.arguments(), stream);
    } else {
      Record record = launch->record;
      record.set_random(*next_random++);
      run_record(*launch->plan, record.arguments(), stream);
    }
  }
}

void Graph::submit_each(std::span<const RandomState> random, Stream& stream) const {
  auto next_random = random.begin();
  for (const auto& step : *steps_) {
    if (const auto* copy = std::get_if<Copy>(&step)) {
      queue_bytes(stream, copy->to, copy->from, copy->bytes, copy->kind);
      continue;
    }
    const auto& launch = std::get<Launch>(step);
    Record record = launch.record;
    record.set_stream(stream);
    if (launch.plan->op.generator >= 0) {
      record.set_random(*next_random++);
    }
    submit(plan_cache::share(*launch.plan), record, stream);
  }
}

void Graph::describe(std::ostream& out) const {
  for (const auto& step : *steps_) {
    if (const auto* launch = std::get_if<Launch>(&step)) {
      out << launch->plan->op.handle.operator_name() << '\n';
    } else {
      out << "copy of " << std::get<Copy>(step).bytes << " bytes\n";
    }
  }
}

}  // namespace keel::ops
