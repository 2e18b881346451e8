#pragma once

#include <functional>
#include <map>
#include <set>

#include "core/graph_input.h"
#include "observers/capture.h"

namespace keel::ops {

// The memory that one graph uses and does not own. A replay after the program has freed some is reported, with or
// without the sanitizer.
class GraphInputs {
 public:
  GraphInputs(Stream& origin, memory::PoolId pool);
  GraphInputs(const GraphInputs&) = delete;
  GraphInputs& operator=(const GraphInputs&) = delete;
  ~GraphInputs();

  void add(const observers::Recording::Node& node);

  // This calls `replay`, since a GPU would go on with whatever is at those addresses. Where nothing is, a GPU would
  // fault, and this throws.
  void check(Stream& stream, const std::function<void()>& replay);

 private:
  // The first node that writes to an input, or else the first that reads it.
  struct User {
    std::string_view name;
    const SourceLocation* place;
    bool writes;
    memory::Allocator::Range range;  // It spans all that the graph touches there.
  };

  void add(const Access& access, const observers::Recording::Node& node);
  void report(const GraphInput& input, const User& user, const Stream& stream);

  Stream& origin_;
  const memory::PoolId pool_;
  std::map<std::shared_ptr<GraphInput>, User> users_;
  std::set<const GraphInput*> reported_;
  std::set<std::shared_ptr<const void>> symmetric_memory_;  // It would be unmapped when freed, so it is held.
};

}  // namespace keel::ops
