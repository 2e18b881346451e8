#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "runtime/bytes.h"
#include "runtime/device.h"

namespace keel::test {

inline const Driver& host_driver() {
  static const Driver driver(Driver::load(KEEL_HOST_DRIVER));
  return driver;
}

inline KeelOptions options(uint64_t memory, int devices = 1) {
  return {.struct_size = sizeof(KeelOptions), .device_count = devices, .device_memory = memory};
}

// Queues a lambda that captures only references and plain values.
template <class Task>
void queue(Stream& stream, const Task& task) {
  stream.call([](const void* payload) { (*static_cast<const Task*>(payload))(); }, &task, sizeof(task));
}

template <class Exception>
::testing::AssertionResult throws(const std::function<void()>& action, const std::string& text) {
  try {
    action();
  } catch (const Exception& error) {
    if (std::string(error.what()).find(text) != std::string::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure() << "the message is: " << error.what();
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace keel::test
