#pragma once

#include <atomic>

// What has happened to the process as a whole since its first device was opened.
namespace keel::process {

namespace detail {
inline std::atomic<bool> g_forked{false};
inline std::atomic<bool> g_exiting{false};
}  // namespace detail

// Call before opening a device. From then on a forked child knows that it is one.
void watch_for_forks();

// In a forked child there are no workers and no device memory, and any lock may be held for ever.
inline bool forked() { return detail::g_forked.load(std::memory_order_relaxed); }

// Once this is true, queued kernels are skipped and gates stand open.
inline bool exiting() { return detail::g_exiting.load(std::memory_order_relaxed); }
void begin_exit();

}  // namespace keel::process
