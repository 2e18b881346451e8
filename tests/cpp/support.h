#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <string>

#include "runtime/bytes.h"
#include "runtime/device.h"
#include "runtime/settings.h"

namespace keel::test {

inline const Driver& host_driver() {
  static const Driver driver(Driver::load(KEEL_HOST_DRIVER));
  return driver;
}

inline KeelOptions options(uint64_t memory, int devices = 1) {
  return {.struct_size = sizeof(KeelOptions), .device_count = devices, .device_memory = memory};
}

inline Environment environment_of(const std::map<std::string, std::string>& variables) {
  return [&](const char* name) { return variables.contains(name) ? variables.at(name).c_str() : nullptr; };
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
