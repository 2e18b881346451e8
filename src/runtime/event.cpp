#include "runtime/event.h"

#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/process.h"

namespace keel {

Event::Event(Device& device, bool timing) : device_(device), driver_(device.driver()) {
  driver_.check(driver_.event_create(device.handle(), timing ? 1 : 0, &handle_), "event_create");
}

Event::~Event() {
  if (!process::forked()) {  // A child may not call the driver, and the event is still the parent's.
    driver_.event_destroy(handle_);
  }
}

bool Event::wait_briefly() const {
  return driver_.ready(driver_.event_synchronize(handle_, kWaitSliceMs), "event_synchronize");
}

void Event::wait() const {
  if (!finished()) {
    wait_until([this] { return wait_briefly(); });
  }
}

void Event::raise_error() const {
  if (Stream* stream = stream_) {
    stream->raise_error();
  }
}

double Event::milliseconds_until(const Event& end) const {
  double elapsed = 0;
  if (!driver_.ready(driver_.event_elapsed(handle_, end.handle_, &elapsed), "event_elapsed")) {
    throw Error("Both events must be completed before calculating elapsed time.");
  }
  return elapsed;
}

}  // namespace keel
