#include "sanitizer/sanitizer.h"

#include <pthread.h>

#include <atomic>

#include "runtime/error.h"

namespace keel::sanitizer {
namespace {

// The handlers of faults and forks find the sanitizer here.
std::atomic<Sanitizer*> g_instance{nullptr};

uintptr_t number(const void* address) { return reinterpret_cast<uintptr_t>(address); }

}  // namespace

Sanitizer::Sanitizer(Hooks hooks) : hooks_(std::move(hooks)), checker_([this](const Report& report) { keep(report); }) {
  g_instance = this;
  static std::once_flag once;
  std::call_once(once, watch_for_forks);
}

Sanitizer::~Sanitizer() { g_instance = nullptr; }

// A child has no streams, so nothing would ever open its pages.
void Sanitizer::watch_for_forks() {
  pthread_atfork(
      [] {
        if (Sanitizer* self = g_instance) {
          self->mutex_.lock();
        }
      },
      [] {
        if (Sanitizer* self = g_instance) {
          self->mutex_.unlock();
        }
      },
      [] {
        if (Sanitizer* self = g_instance) {
          self->busy_.clear();
          self->blocks_.clear();
          self->reports_.clear();
          self->suppressed_.clear();
          self->mutex_.unlock();
        }
      });
}

Clock Sanitizer::clock_of(Actor stream) {
  const Lock lock(mutex_);
  return checker_.clock_of(stream);
}

Clock Sanitizer::clock_of_device(int device) {
  const Lock lock(mutex_);
  return checker_.clock_of_device(device);
}

Clock Sanitizer::seen_by(Actor stream) {
  const Lock lock(mutex_);
  Clock clock = checker_.clock_of(stream);
  clock.join(checker_.clock_of(Actor::host()));
  return clock;
}

void Sanitizer::order_after(Actor actor, const Clock& clock) {
  const Lock lock(mutex_);
  checker_.order_after(actor, clock);
  for (auto next = busy_.begin(); actor.is_host() && next != busy_.end();) {
    GuardedBlock& block = **next++;
    block.land(checker_.clock_of(actor));
    set_busy(block, !block.idle());
  }
}

[[gnu::flatten]] void Sanitizer::allocate(const void* address, size_t size, Actor owner, const Capture* capture) {
  const SourceLocation* place = hooks_.locate();
  const Lock lock(mutex_);
  const auto allocation = [&](const Capture* seen_from) {
    return Allocation{.owner = owner, .size = size, .place = place, .recycled = capture == seen_from};
  };
  checker_.allocate(number(address), allocation(nullptr));
  for (auto& [open, checker] : captures_) {
    checker.allocate(number(address), allocation(open));
  }
  if (owner.is_host()) {
    blocks_.try_emplace(number(address), number(address), size);
  }
}

void Sanitizer::record_stream(const void* address, Actor stream) {
  const Lock lock(mutex_);
  checker_.record_stream(number(address), stream);
  for (auto& [capture, checker] : captures_) {
    checker.record_stream(number(address), stream);
  }
}

void Sanitizer::erase_stream(const void* address, Actor stream) {
  const Lock lock(mutex_);
  checker_.erase_stream(number(address), stream);
  for (auto& [capture, checker] : captures_) {
    checker.erase_stream(number(address), stream);
  }
}

[[gnu::flatten]] void Sanitizer::free(const void* address) {
  const Lock lock(mutex_);
  checker_.free(number(address));
  for (auto& [capture, checker] : captures_) {
    checker.free(number(address));
  }
  if (const auto found = blocks_.find(number(address)); found != blocks_.end()) {
    set_busy(found->second, false);
    blocks_.erase(found);
  }
}

[[gnu::flatten]] void Sanitizer::launch(Actor stream, std::string_view op, std::span<const Access> accesses,
                                        const std::shared_ptr<ExactAccesses>& exact) {
  const SourceLocation* place = hooks_.locate();
  const Lock lock(mutex_);
  checker_.launch(stream, intern(op), place, accesses, Access::kDevice, exact);
}

void Sanitizer::decide() {
  const Lock lock(mutex_);
  checker_.decide();
}

void Sanitizer::begin_capture(const Capture& capture) {
  const Lock lock(mutex_);
  captures_.insert_or_assign(&capture, checker_.for_a_capture());
}

void Sanitizer::launch_captured(const Capture& capture, Actor stream, const Clock& after, std::string_view op,
                                const SourceLocation* place, std::span<const Access> accesses) {
  const Lock lock(mutex_);
  Checker& checker = captures_.at(&capture);
  checker.order_after(stream, after);
  checker.launch(stream, intern(op), place, accesses);
}

void Sanitizer::end_capture(const Capture& capture) {
  const Lock lock(mutex_);
  captures_.erase(&capture);
}

void Sanitizer::launch_pinned_copy(Actor stream, std::string_view op, const Access& pinned, bool has_values,
                                   const std::function<void(void*)>& queue) {
  const SourceLocation* place = hooks_.locate();
  Lock lock(mutex_);
  GuardedBlock* block = block_at(pinned.bytes.begin());
  if (block == nullptr) {
    throw Error(op, " was given pinned memory that has been freed");
  }
  void* twin = has_values ? block->stage(pinned.bytes) : block->twin_of(pinned.bytes);
  lock.unlock();
  // Only now is it in flight. Otherwise another thread's synchronisation could land it before it is queued.
  queue(twin);
  lock.lock();
  intercept_faults(handle_fault);
  block->take_off(pinned, has_values, checker_.launch(stream, intern(op), place, {&pinned, 1}));
  set_busy(*block, true);
}

bool Sanitizer::has_flights(const void* address) {
  const Lock lock(mutex_);
  return busy_.contains(block_at(number(address)));
}

void Sanitizer::admit_host(std::string_view op, const Access& access) {
  Lock lock(mutex_);
  admit(lock, intern(op), access, hooks_.locate);
}

void Sanitizer::admit(Lock& lock, std::string_view op, const Access& access,
                      const std::function<const SourceLocation*()>& locate) {
  // A CPU tensor may also be a view of the device's memory, which the launch has been checked for.
  if (access.bytes.empty() || block_at(access.bytes.begin()) == nullptr) {
    return;
  }
  if (checker_.host_would_race(access)) {
    lock.unlock();
    const SourceLocation* place = locate();
    lock.lock();
    checker_.check_host(op, place, access);
  }
  if (GuardedBlock* block = block_at(access.bytes.begin())) {
    block->admit(access);
  }
}

void Sanitizer::protect_again() {
  const Lock lock(mutex_);
  std::ranges::for_each(busy_, &GuardedBlock::settle);
}

bool Sanitizer::handle_fault(Fault fault) {
  Sanitizer* self = g_instance;
  if (self == nullptr) {
    return false;
  }
  Lock lock(self->mutex_);
  const GuardedBlock* block = self->block_at(fault.address);
  if (block != nullptr) {
    const Access::Mode mode = block->readable(fault.address) ? Access::kWrite : Access::kRead;
    self->admit(lock, "", {.bytes = Footprint(fault.address, 1), .mode = mode}, [self] {
      Fault::run_on_its_thread(self->hooks_.trace_fault);
      return self->hooks_.read_trace();
    });
  }
  return block != nullptr;
}

void Sanitizer::report(Report report) {
  const Lock lock(mutex_);
  report.first.op = intern(report.first.op);
  report.second.op = intern(report.second.op);
  keep(report);
}

void Sanitizer::suppress(Suppressions suppressions, std::function<void(const std::string&)> note) {
  const Lock lock(mutex_);
  suppressions_ = std::move(suppressions);
  note_suppressed_ = std::move(note);
}

std::vector<Report> Sanitizer::reports() {
  const Lock lock(mutex_);
  return reports_;
}

size_t Sanitizer::suppressed() {
  const Lock lock(mutex_);
  return suppressed_.size();
}

void Sanitizer::rearm() {
  const Lock lock(mutex_);
  reported_.clear();
}

void Sanitizer::clear() {
  const Lock lock(mutex_);
  suppressed_.clear();
  reports_.clear();
  reported_.clear();
}

void Sanitizer::keep(const Report& report) {
  const std::pair<const SourceLocation*, const SourceLocation*> places =
      std::minmax(report.first.place, report.second.place, std::less());
  // One line of a kernel can have faults of several kinds, and so can a put.
  const bool keeps_kind = report.kernel != nullptr || !report.symmetric_bytes.empty();
  const std::tuple key(keeps_kind ? report.kind : Report::Kind::kRace, places.first, places.second);
  if (reported_.contains(key) || suppressed_.contains({report.kind, places.first, places.second})) {
    return;
  }
  if (const std::string* rule = suppressions_.find(report)) {
    suppressed_.emplace(report.kind, places.first, places.second);
    note_suppressed_(*rule);
  } else {
    reported_.insert(key);
    hooks_.announce(reports_.emplace_back(report));
  }
}

[[gnu::noinline]] void Sanitizer::set_busy(GuardedBlock& block, bool busy) {
  const bool had_any = !busy_.empty();
  if (busy) {
    busy_.insert(&block);
  } else {
    busy_.erase(&block);
  }
  if (had_any == busy_.empty()) {
    hooks_.flights_changed(!had_any);
  }
}

GuardedBlock* Sanitizer::block_at(uintptr_t address) {
  const auto found = blocks_.lower_bound(address);
  return found != blocks_.end() && found->second.contains(address) ? &found->second : nullptr;
}

std::string_view Sanitizer::intern(std::string_view name) {
  std::string_view& recent = recent_names_[number(name.data()) % recent_names_.size()];
  if (recent != name) {
    const auto found = names_.find(name);
    recent = found != names_.end() ? *found : *names_.emplace(name).first;
  }
  return recent;
}

}  // namespace keel::sanitizer
