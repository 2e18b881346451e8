#pragma once

#include <functional>
#include <memory>

#include "symmetric/region.h"

namespace keel::symmetric {

// The regions of a team's ranks, one from each. Offsets count from the start of a region, and ranks are the team's.
// Functions that take a stream queue their work on it; a wait that ends in vain fails that stream.
class Window : public std::enable_shared_from_this<Window> {
 public:
  // All ranks call this together. All throw if their sizes differ, or if the driver cannot join their machines.
  // A team that cannot meet has no other ranks in fact. Its own region stands for theirs, and no work may be queued.
  Window(std::shared_ptr<Region> region, ranks::Team team);
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window();

  const Region& region() const { return *region_; }
  const ranks::Roster& roster() const { return roster_; }

  bool is_alone() const { return handle_ == nullptr; }

  // Returns null if the device cannot address that rank's memory.
  std::byte* address(int rank) const;
  bool alive(int rank) const { return region_->calls().window_alive(handle_, rank) != 0; }

  void put(Stream& stream, int rank, size_t offset, const void* from, size_t size) const;
  void get(Stream& stream, int rank, size_t offset, void* to, size_t size) const;

  // These use a 64-bit word of the program's. `rank` in wait_for_word() is who is expected to set it, if that is known.
  void set_word(Stream& stream, int rank, size_t offset, uint64_t value) const;
  void wait_for_word(Stream& stream, ranks::Call call, int rank, size_t offset, uint64_t value) const;

  // The program's channels count from zero. These two follow them, for Keel's own use.
  int channels() const;
  int collectives_channel() const { return channels(); }
  int puts_channel() const { return channels() + 1; }

  // Each wait takes one signal, and a barrier is a signal to and from every other rank. Channels are independent. A
  // time-out of zero means the team's.
  void put_signal(Stream& stream, int rank, int channel) const;
  void wait_signal(Stream& stream, ranks::Call call, int rank, int channel, ranks::Duration timeout) const;
  void barrier(Stream& stream, ranks::Call call, int channel, ranks::Duration timeout) const;

  // These signal as PyTorch's CUDA kernels do, through the pad's 32-bit word for the channel and the sender: a put
  // waits for 0 and stores 1, and a wait does the reverse. They need the CPU to address every rank's region. `on_stray`
  // is called, on the stream's thread, with a value that no put has stored.
  using OnStray = std::function<void(int rank, size_t offset, uint32_t value)>;
  void put_signal_in_pad(Stream& stream, ranks::Call call, int rank, int channel, ranks::Duration timeout,
                         OnStray on_stray) const;
  void wait_signal_in_pad(Stream& stream, ranks::Call call, int rank, int channel, ranks::Duration timeout,
                          OnStray on_stray) const;
  size_t pad_word(int channel, int sender) const;
  bool can_signal_in_pad() const;

  // The functions above take only what these accept, or Keel's own channels if channel 0 is accepted.
  void check_rank(int64_t rank) const;
  void check_channel(int channel) const;

 private:
  struct Wait;

  size_t counter(int channel, int sender) const;
  void signal(Stream& stream, int rank, size_t offset, KeelSignal how, uint64_t value) const;
  void queue(Wait wait) const;
  static bool pause(Wait& wait, std::chrono::nanoseconds waited);
  void flip_pad_word(Wait wait, int owner, int sender, int channel, OnStray on_stray) const;

  const std::shared_ptr<Region> region_;
  ranks::Roster roster_;
  KeelWindow* handle_ = nullptr;
  std::byte* readable_ = nullptr;            // This is this rank's region, if the CPU can address it.
  mutable std::atomic<bool> failed_{false};  // Counters are then out of step, so a barrier waits only once.
};

}  // namespace keel::symmetric
