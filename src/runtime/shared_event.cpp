#include "runtime/shared_event.h"

#include <thread>

#include "runtime/error.h"
#include "runtime/process.h"
#include "runtime/wait.h"

namespace keel {

SharedEvent::SharedEvent(const FileAddress& address) : file_(Shared<Records>::open(address)) {
  if (!file_) {
    throw Error(
        "the event of this handle is gone: the process that made it must keep it for as long as others open it");
  }
}

void SharedEvent::record(Stream& stream) const {
  const Uninterruptible uninterruptible;  // A record that is counted must be queued.
  const uint64_t record = file_->with([](Records& records) { return ++records.made; });
  stream.call([file = file_, record] {
    file->with([&](Records& records) {
      uint64_t& highest = records.finished.at(record % records.finished.size());
      highest = std::max(highest, record);
    });
  });
}

void SharedEvent::block(Stream& stream) const {
  stream.call([event = *this, record = latest(), &stream] {
    while (!process::exiting() && !event.finishes_soon(record)) {
    }
    stream.take_turn();
  });
}

void SharedEvent::synchronize() const {
  wait_until([this, record = latest()] { return finishes_soon(record); });
}

uint64_t SharedEvent::latest() const {
  return file_->with([](const Records& records) { return records.made; });
}

bool SharedEvent::has_finished(uint64_t record) const {
  return file_->with(
      [&](const Records& records) { return records.finished.at(record % records.finished.size()) >= record; });
}

bool SharedEvent::finishes_soon(uint64_t record) const {
  if (!has_finished(record)) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return has_finished(record);
}

}  // namespace keel
