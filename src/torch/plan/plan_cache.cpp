#include "plan/plan_cache.h"

#include <c10/util/flat_hash_map.h>

#include <deque>

#include "runtime/bytes.h"
#include "runtime/mutex.h"

namespace keel::ops::plan_cache {
namespace {

// This holds about ten thousand plans. A training step of a large model uses under a thousand.
constexpr size_t kBudget = 24 * kMiB;

struct Entry {
  std::vector<uint64_t> key;
  std::unique_ptr<Plan> plan;
  size_t weight;
  bool used_lately = false;
};

// Replacement is by second chance, which costs a hit one store.
class Cache {
 public:
  PlanRef find(const Key& key) {
    const uint64_t hash = key.hash();
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(hash);
    if (found == entries_.end() || key.words() != c10::ArrayRef<uint64_t>(found->second.key)) {
      return nullptr;
    }
    found->second.used_lately = true;
    return acquire(*found->second.plan);
  }

  PlanRef insert(const Key& key, std::unique_ptr<Plan> plan) {
    const uint64_t hash = key.hash();
    const size_t weight = plan->weight() + (key.words().size() * sizeof(uint64_t));
    const std::scoped_lock lock(mutex_);
    while (!order_.empty() && weight_ + weight > kBudget) {
      evict_one();
    }
    Entry& entry = entries_[hash];
    if (entry.plan) {
      retire(entry);  // Another thread was first, or another key has this hash.
    } else {
      order_.push_back(hash);
    }
    entry = {.key = key.words().vec(), .plan = std::move(plan), .weight = weight};
    weight_ += weight;
    return acquire(*entry.plan);
  }

  PlanRef adopt(std::unique_ptr<Plan> plan) {
    const std::scoped_lock lock(mutex_);
    PlanRef held = acquire(*plan);
    Entry entry{.key = {}, .plan = std::move(plan), .weight = 0};
    retire(entry);
    return held;
  }

  PlanRef share(Plan& plan) {
    const std::scoped_lock lock(mutex_);
    return acquire(plan);
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    while (!order_.empty()) {
      evict_one();
    }
  }

 private:
  static PlanRef acquire(Plan& plan) {
    plan.acquire();
    return PlanRef(&plan);
  }

  void evict_one() {
    const uint64_t hash = order_.front();
    order_.pop_front();
    const auto found = entries_.find(hash);
    if (std::exchange(found->second.used_lately, false)) {
      order_.push_back(hash);
    } else {
      retire(found->second);
      entries_.erase(found);
    }
  }

  // Queued records may still point to the plan. Looking at two for each that is added keeps the list short.
  void retire(Entry& entry) {
    weight_ -= entry.weight;
    retired_.push_back(std::move(entry.plan));
    for (int looks = 0; looks < 2 && !retired_.empty(); ++looks) {
      auto plan = std::move(retired_.front());
      retired_.pop_front();
      if (plan->in_use()) {
        retired_.push_back(std::move(plan));
      }
    }
  }

  Mutex mutex_;
  ska::flat_hash_map<uint64_t, Entry> entries_;
  std::deque<uint64_t> order_;
  std::deque<std::unique_ptr<Plan>> retired_;
  size_t weight_ = 0;
};

Cache& cache() {
  static auto* const instance = new Cache;  // It is never destroyed, since workers outlive static objects.
  return *instance;
}

}  // namespace

PlanRef find(const Key& key) { return cache().find(key); }

PlanRef insert(const Key& key, std::unique_ptr<Plan> plan) { return cache().insert(key, std::move(plan)); }

PlanRef adopt(std::unique_ptr<Plan> plan) { return cache().adopt(std::move(plan)); }

PlanRef share(Plan& plan) { return cache().share(plan); }

void clear() { cache().clear(); }

}  // namespace keel::ops::plan_cache
