#include "collectives/pipes.h"

#include <algorithm>
#include <cstring>

#include "runtime/bytes.h"
#include "runtime/wait.h"

namespace keel::collectives {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kRingSize = 256 * kKiB;
constexpr size_t kPipeSize = (2 * kCacheLine) + kRingSize;

// A piece is a quarter of the ring at most, so that the two ends copy at the same time.
size_t next_piece(uint64_t position, size_t left) {
  return std::min({left, kRingSize / 4, static_cast<size_t>(kRingSize - (position % kRingSize))});
}

}  // namespace

size_t Pipes::board_size(int near) { return near * kPipeSize; }

Pipes::Pipes(Peers& peers, size_t offset, Link::Lane lane)
    : peers_(peers),
      offset_(offset),
      lane_(lane),
      rank_(peers.roster().rank),
      written_(peers.roster().size()),
      read_(written_) {}

size_t Pipes::written_at(int rank) const { return offset_ + (peers_.seat(rank) * kPipeSize); }

size_t Pipes::read_at(int rank) const { return written_at(rank) + kCacheLine; }

size_t Pipes::ring_at(int rank) const { return read_at(rank) + kCacheLine; }

void Pipes::send(int rank, Source bytes) {
  peers_.check();
  const uint64_t size = bytes.size();
  write(rank, std::as_bytes(std::span(&size, 1)));
  write(rank, bytes);
}

void Pipes::post(int rank, Source bytes) {
  peers_.check();
  const std::scoped_lock lock(senders_mutex_);
  Sender& sender = senders_[rank];
  sender.last = sender.thread.post([this, rank, copy = std::vector(bytes.begin(), bytes.end())] {
    try {
      send(rank, copy);
    } catch (const std::exception& error) {
      peers_.abandon(error.what());
    }
  });
}

bool Pipes::await_posts_briefly() {
  std::vector<std::shared_future<void>> posts;
  {
    const std::scoped_lock lock(senders_mutex_);
    std::ranges::transform(senders_, std::back_inserter(posts), [](const auto& entry) { return entry.second.last; });
  }
  return std::ranges::all_of(posts, [](const auto& post) {
    return post.wait_for(std::chrono::milliseconds(kWaitSliceMs)) == std::future_status::ready;
  });
}

void Pipes::await_receipt(int rank) {
  if (peers_.is_near(rank)) {
    peers_.await({&rank, 1}, read_at(rank_), written_[rank]);
  }
}

void Pipes::receive(int rank, Target bytes) {
  peers_.check();
  uint64_t size = 0;
  read(rank, std::as_writable_bytes(std::span(&size, 1)));
  if (size != bytes.size()) {
    peers_.fail(concat("mismatched send and recv: ", peers_.roster().name(rank), " sent ", size, " bytes where ",
                       peers_.roster().name(rank_), " expected ", bytes.size()));
  }
  read(rank, bytes);
}

void Pipes::write(int rank, Source bytes) {
  if (!peers_.is_near(rank) && !bytes.empty()) {
    peers_.transfer(lane_, {{{.rank = rank, .bytes = bytes}}}, {});
    return;
  }
  for (uint64_t& position = written_[rank]; !bytes.empty();) {
    const size_t piece = next_piece(position, bytes.size());
    peers_.await({&rank, 1}, read_at(rank_), std::max<uint64_t>(position + piece, kRingSize) - kRingSize);
    std::memcpy(peers_.board(rank_) + ring_at(rank) + (position % kRingSize), bytes.data(), piece);
    peers_.publish(written_at(rank), position += piece);
    bytes = bytes.subspan(piece);
  }
}

void Pipes::read(int rank, Target bytes) {
  if (!peers_.is_near(rank) && !bytes.empty()) {
    peers_.transfer(lane_, {}, {{{.rank = rank, .bytes = bytes}}});
    return;
  }
  for (uint64_t& position = read_[rank]; !bytes.empty();) {
    const size_t piece = next_piece(position, bytes.size());
    peers_.await({&rank, 1}, written_at(rank_), position + piece);
    std::memcpy(bytes.data(), peers_.board(rank) + ring_at(rank_) + (position % kRingSize), piece);
    peers_.publish(read_at(rank), position += piece);
    bytes = bytes.subspan(piece);
  }
}

}  // namespace keel::collectives
