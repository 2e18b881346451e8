#include "core/breach.h"

#include <cstdio>
#include <mutex>
#include <set>

#include "core/profile.h"
#include "runtime/notes.h"
#include "runtime/words.h"

namespace keel {
namespace {

bool is_first_breach_at(const Place* place) {
  static auto* const mutex = new std::mutex;
  static auto* const lines = new std::set<std::pair<std::string, int>>;
  const std::scoped_lock lock(*mutex);
  return place != nullptr ? lines->emplace(place->file, place->line).second : lines->emplace("", 0).second;
}

std::string message_of(const std::exception_ptr& refusal) {
  try {
    std::rethrow_exception(refusal);
  } catch (const c10::Error& error) {
    return error.msg();
  } catch (const std::exception& error) {
    return error.what();
  }
}

const char* words_for(CudaError code) {
  if (code == CudaError::kAssert) {
    return "device-side assert triggered";
  }
  return code == CudaError::kConfiguration ? "invalid configuration argument" : "initialization error";
}

}  // namespace

void breach(const std::exception_ptr& refusal) {
  if (!profile().is_cuda() || Unruled::active()) {
    return;
  }
  if (profile().gpu) {
    std::rethrow_exception(refusal);
  }
  if (const Place* place = Place::here(); is_first_breach_at(place)) {
    const std::string note = c10::str("keel: note: a GPU would refuse this, and so would --gpu: ", message_of(refusal),
                                      "\n  ", Place::describe(place, "  "));
    std::fputs((note + "\n").c_str(), stderr);
    leave_note("breach", note, place);
  }
}

std::exception_ptr cuda_error(CudaError code, std::string_view details) {
  return std::make_exception_ptr(
      c10::AcceleratorError({.function = "", .file = "", .line = 0}, static_cast<int32_t>(code),
                            c10::str("CUDA error: ", words_for(code), details.empty() ? "" : "\n", details)));
}

void alert_synchronizing() {
  if (const SyncDebugMode mode = g_sync_debug_mode; mode != SyncDebugMode::kOff && !Unruled::active()) [[unlikely]] {
    TORCH_CHECK(mode != SyncDebugMode::kError, "called a synchronizing ", g_words.runtime, " operation");
    TORCH_WARN("called a synchronizing ", g_words.runtime, " operation");
  }
}

}  // namespace keel
