#pragma once

#include <atomic>
#include <memory>
#include <string_view>

#include "runtime/stream.h"

namespace keel {

// Makes torch.profiler ask Keel for the device's side of a trace.
void register_profiler();

// While torch.profiler is recording the device, times what is queued on a stream during this object's life.
class Profiled {
 public:
  static bool active() { return g_active.load(std::memory_order_relaxed); }

  Profiled(Stream& stream, std::string_view kernel) {
    if (active()) [[unlikely]] {
      begin(stream, kernel, 0);
    }
  }

  Profiled(Stream& stream, KeelCopyKind kind, size_t bytes) {
    if (active()) [[unlikely]] {
      begin(
          stream,
          kind == KEEL_DEVICE_TO_DEVICE ? "Memcpy DtoD" : (kind == KEEL_HOST_TO_DEVICE ? "Memcpy HtoD" : "Memcpy DtoH"),
          bytes);
    }
  }

  Profiled(const Profiled&) = delete;
  Profiled& operator=(const Profiled&) = delete;

  ~Profiled() {
    if (span_ != nullptr) [[unlikely]] {
      end();
    }
  }

  struct Span;
  class Session;

 private:
  static inline std::atomic<bool> g_active{false};

  void begin(Stream& stream, std::string_view name, size_t copied_bytes);
  void end() noexcept;

  Span* span_ = nullptr;
};

}  // namespace keel
