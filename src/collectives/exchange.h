#pragma once

#include <array>

#include "collectives/peers.h"

namespace keel::collectives {

// A collective in words, such as "all_reduce(sum) of 8 Float". It must be the same on every rank.
using Label = std::array<char, 96>;

// The one step that all collectives are made of: each rank gives each other some bytes, a piece at a time.
//
// A rank copies its pieces to a slot on its board, where its near peers read them in place. Every round waits for every
// rank, so two slots are enough: whoever has posted round n + 1 has finished reading round n.
class Exchange {
 public:
  // Receives the next piece from each rank, and how far into that rank's bytes it starts.
  using Take = std::function<void(std::span<const Source> pieces, size_t offset)>;

  static size_t board_size(int near);

  explicit Exchange(Peers& peers);

  // `outgoing` and `expected` are by rank. `shared` says, alike on all ranks, that none has different bytes for
  // different ranks. Pieces are multiples of 16 bytes, and each is copied before take() is called, which may overwrite
  // it.
  void run(const Label& label, bool shared, std::span<const Source> outgoing, std::span<const size_t> expected,
           const Take& take);

 private:
  // A slot is small enough to stay in cache between the writer and the readers.
  static constexpr size_t kSlotSize = size_t{512} << 10;

  // What a rank tells another in each round.
  struct alignas(64) Note {
    Label label;
    uint64_t total;    // The writer has this many bytes for this reader.
    uint64_t longest;  // The most that it has for any reader decides the number of rounds.
    uint32_t offset;   // The piece starts here in the slot.
    uint32_t size;
  };

  std::byte* slot(int rank) const;
  Note* notes(int rank) const { return reinterpret_cast<Note*>(slot(rank) + kSlotSize); }
  void post(bool shared);
  void trade_with_far();
  void collect_from_near();
  void check_labels(const Label& label);
  void check_totals(const Label& label, std::span<const size_t> expected);

  Peers& peers_;
  const int rank_;
  uint64_t round_ = 0;

  // These hold the current round's pieces, by rank.
  std::vector<Source> sent_;
  std::vector<Note> sent_notes_;
  std::vector<Source> received_;
  std::vector<Note> received_notes_;
  std::vector<std::byte> far_bytes_;
};

}  // namespace keel::collectives
