#pragma once

#include <utility>

#include "memory/census.h"
#include "runtime/settings.h"

// Each device's census, for a dry run's answer and for `keel run --report`.
namespace keel::accounts {

using memory::Census;

// Null unless one of those was asked for. It is set at activation and never destroyed.
inline std::array<Census, kMaxDevices>* g_censuses = nullptr;

// Called after each failure, with how many there have been since the program last trained. No lock is held.
inline void (*g_on_failure)(size_t count_in_a_row) = nullptr;

inline constinit thread_local bool t_is_in_optimizer = false;
inline constinit thread_local std::optional<Census::Use> t_use;

// While one exists, what its thread allocates is for this use.
class Purpose {
 public:
  explicit Purpose(Census::Use use) : outer_(std::exchange(t_use, t_use.value_or(use))) {}
  Purpose(const Purpose&) = delete;
  Purpose& operator=(const Purpose&) = delete;
  ~Purpose() { t_use = outer_; }

 private:
  const std::optional<Census::Use> outer_;
};

void note_allocation(const memory::Block& block, const Stream& stream);
void note_free(const memory::Block& block);
void note_failure(const Stream& stream, size_t bytes, memory::PoolId pool);
void note_empty_cache(int device);

}  // namespace keel::accounts
