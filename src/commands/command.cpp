#include "commands/command.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "commands/work.h"

namespace keel {
namespace {

// A thread may be reading any list that was ever published, so all are kept. Equal ones are kept once.
class ObserverLists {
 public:
  static ObserverLists& instance() {
    static auto* const lists = new ObserverLists;
    return *lists;
  }

  void add(Observer& observer) {
    const std::scoped_lock lock(mutex_);
    const auto known = std::ranges::find(added_, &observer);
    const auto later = std::ranges::upper_bound(added_, observer.position, {}, &Observer::position);
    added_.insert(known != added_.end() ? known : later, &observer);
    publish();
  }

  void remove(Observer& observer) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = std::ranges::find(added_, &observer); known != added_.end()) {
      added_.erase(known);
    }
    publish();
  }

 private:
  void publish() {
    std::vector<Observer*> list;
    std::ranges::unique_copy(added_, std::back_inserter(list));
    list.push_back(nullptr);
    detail::g_observers = added_.empty() ? nullptr : published_.insert(std::move(list)).first->data();
  }

  std::mutex mutex_;
  std::vector<Observer*> added_;
  std::set<std::vector<Observer*>> published_;
};

}  // namespace

void add_observer(Observer& observer) { ObserverLists::instance().add(observer); }

void remove_observer(Observer& observer) { ObserverLists::instance().remove(observer); }

Observer::Data state_of(std::span<const Access> accesses) {
  auto worst = Observer::Data::kReal;
  for (Observer* const* next = detail::g_observers; next != nullptr && *next != nullptr; ++next) {
    worst = std::max(worst, (*next)->state_of(accesses));
  }
  return worst;
}

std::byte* Submission::address(size_t access) const {
  return moved.empty() ? as<Work>().accesses()[access].address() : moved[access];
}

std::vector<std::byte*> Submission::addresses() const {
  std::vector<std::byte*> all(as<Work>().accesses().size());
  for (size_t index = 0; index < all.size(); ++index) {
    all[index] = address(index);
  }
  return all;
}

}  // namespace keel
