#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

// The process as a whole: its limits, and what has happened to it since its first device was opened.
namespace keel::process {

namespace detail {
inline std::atomic<bool> g_forked{false};
inline std::atomic<bool> g_exiting{false};
inline std::atomic<uint64_t> g_interrupts{0};
inline std::atomic<uint64_t> g_failures_raised{0};
}  // namespace detail

// Call before opening a device. From then on a forked child knows that it is one.
void watch_for_forks();

// In a forked child there are no workers and no device memory, and any lock may be held for ever.
inline bool forked() { return detail::g_forked.load(std::memory_order_relaxed); }

// Once this is true, queued kernels are skipped and gates stand open.
inline bool exiting() { return detail::g_exiting.load(std::memory_order_relaxed); }
void begin_exit();

// Returns how many of Keel's waits Ctrl-C has ended.
inline uint64_t interrupts() { return detail::g_interrupts.load(std::memory_order_relaxed); }
inline void note_interrupt() { ++detail::g_interrupts; }

// Returns how many failures of queued work have reached the program.
inline uint64_t failures_raised() { return detail::g_failures_raised; }
inline void note_failure_raised() { ++detail::g_failures_raised; }

// Returns what `ulimit -v` allows, or SIZE_MAX.
size_t address_limit();

// Returns the most that one range should reserve ahead of need, so that a limit leaves the process some room.
inline size_t spare_addresses() { return address_limit() / 32; }

bool has_addresses_for(size_t bytes);

}  // namespace keel::process
