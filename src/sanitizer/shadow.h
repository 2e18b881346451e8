#pragma once

#include <map>
#include <memory>
#include <vector>

#include "commands/access.h"
#include "runtime/range_map.h"
#include "sanitizer/report.h"

namespace keel::sanitizer {

// One launch's access to one allocation.
struct Touch {
  bool is_known() const { return exact == nullptr || exact->known() != nullptr; }

  // Once it is known, this gives the exact touches that a bounded one stands for.
  std::vector<Touch> parts() const;

  // Both must be known.
  bool conflicts_with(const Touch& other) const;

  Footprint bytes;
  Use use;
  std::shared_ptr<const ExactAccesses> exact = nullptr;  // With this, `bytes` and `use.written` are only bounds.
};

// What one stream has done to one allocation, as far as it can still be part of a race. The latest touches are in a
// list, which is all that most allocations need. Older ones are kept by address.
class Shadow {
 public:
  // Past this many separate pieces the older ones are merged or forgotten, which keeps a long run's memory flat.
  static constexpr size_t kMostPieces = size_t{1} << 15;

  Shadow(const Footprint& bytes, const Use& use, std::shared_ptr<const ExactAccesses> exact)
      : latest_{.bytes = bytes, .use = use, .exact = std::move(exact)}, hull_(bytes) {}

  const Use& latest() const { return latest_.use; }

  // A loop that uses one view again and again only renews its touch. This returns false for any other access.
  bool renew(const Footprint& bytes, const Use& use) {
    const bool is_same = (use.written || !latest_.use.written) && latest_.exact == nullptr && latest_.bytes == bytes;
    if (is_same) {
      latest_.use = use;
    }
    return is_same;
  }

  // The older touches: the latest read and the latest write of each byte or strided footprint.
  void add(Touch touch, const Clock& finished);

  // This visits the touches that may share a byte with an access, are not ordered before it, and write if it does not.
  // The latest comes first, and `visit` returns true to stop.
  template <class IsOrdered, class Visit>
  void find_conflicts(const Footprint& bytes, bool written, const IsOrdered& is_ordered, const Visit& visit) const {
    if (is_ordered(latest().moment) || !hull_.intersects(bytes)) {
      return;
    }
    for (size_t back = 0; back <= recent_.size(); ++back) {
      const Touch* touch = back == 0 ? &latest_ : &recent_[recent_.size() - back];
      if (is_ordered(touch->use.moment) ||
          ((written || touch->use.written) && touch->bytes.intersects(bytes) && visit(*touch))) {
        return;
      }
    }
    if (older_ != nullptr && !is_ordered(older_->latest)) {
      for (const Touch& touch : older_conflicts(bytes, written, is_ordered)) {
        if (visit(touch)) {
          return;
        }
      }
    }
  }

 private:
  static constexpr size_t kShortList = 64;

  struct Run {
    uintptr_t begin;
    uintptr_t end;
    Use use;
  };

  // It has the latest read and the latest write of each byte or strided footprint.
  struct Older {
    size_t size() const { return dense[0].size() + dense[1].size() + strided.size(); }

    Moment latest{};
    std::array<RangeMap<Run>, 2> dense;  // The index is whether they were written.
    std::map<std::pair<Footprint, bool>, Use> strided;
  };

  void shorten_list();
  void shrink_older();
  std::vector<Touch> older_conflicts(const Footprint& bytes, bool written,
                                     const std::function<bool(Moment)>& is_ordered) const;

  Touch latest_;
  std::vector<Touch> recent_;  // These came before the latest, and are in order of time.
  Footprint hull_;             // It spans all touches, which spares a loop over rows or columns a search at each step.
  std::unique_ptr<Older> older_;
  size_t longest_list_ = kShortList;
};

}  // namespace keel::sanitizer
