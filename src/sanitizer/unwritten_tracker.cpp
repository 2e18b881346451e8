#include "sanitizer/unwritten_tracker.h"

#include "runtime/process.h"

namespace keel::sanitizer {

bool UnwrittenTracker::has_backlog() {
  const std::scoped_lock lock(mutex_);
  return !backlog_.empty();
}

void UnwrittenTracker::add(Update update) {
  const std::scoped_lock lock(mutex_);
  backlog_.push_back(std::make_shared<Entry>(Entry{.update = std::move(update), .is_ready = true}));
  catch_up();
}

void UnwrittenTracker::add_after(Stream& stream, std::function<void()> prepare, Update update) {
  const auto entry = std::make_shared<Entry>(Entry{.update = std::move(update), .is_ready = false});
  // This comes first, since an entry would never become ready if queueing were interrupted.
  stream.call([this, entry, prepare = std::move(prepare)] {
    if (!process::exiting()) {
      prepare();
      const std::scoped_lock lock(mutex_);
      entry->is_ready = true;
      catch_up();
    }
  });
  const std::scoped_lock lock(mutex_);
  backlog_.push_back(entry);
  catch_up();
}

void UnwrittenTracker::catch_up() {
  while (!backlog_.empty() && backlog_.front()->is_ready) {
    const auto entry = std::move(backlog_.front());
    backlog_.pop_front();
    entry->update(state_);
  }
  note_idleness();
}

}  // namespace keel::sanitizer
