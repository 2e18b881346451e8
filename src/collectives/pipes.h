#pragma once

#include "collectives/peers.h"

namespace keel::collectives {

// Messages from one rank to another, in order. Each direction between two ranks takes one caller at a time, and is
// independent of all the others. Between near ranks it is a ring on the sender's board.
class Pipes {
 public:
  static size_t board_size(int near);

  // The pipes' part of each board starts at `offset`.
  Pipes(Peers& peers, size_t offset, Link::Lane lane);

  // A short message may be left in the ring.
  void send(int rank, Source bytes);

  // Waits until the rank has received all that was sent to it. A link waits for that anyway.
  void await_receipt(int rank);

  // Fails the group unless the message has exactly this size.
  void receive(int rank, Target bytes);

 private:
  // These give the offsets, in a board, of what it holds for one other rank.
  size_t written_at(int rank) const;
  size_t read_at(int rank) const;
  size_t ring_at(int rank) const;

  void write(int rank, Source bytes);
  void read(int rank, Target bytes);

  Peers& peers_;
  const size_t offset_;
  const Link::Lane lane_;
  const int rank_;
  std::vector<uint64_t> written_;  // These count the bytes so far, by rank.
  std::vector<uint64_t> read_;
};

}  // namespace keel::collectives
