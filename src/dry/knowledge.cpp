#include "dry/knowledge.h"

#include <algorithm>

#include "runtime/bytes.h"

namespace keel::dry {
namespace {

constexpr size_t kMostRuns = 4096;
constexpr size_t kChunk = 16 * kKiB;

Footprint hull_of(const Footprint& bytes) { return {bytes.begin(), bytes.end() - bytes.begin()}; }

}  // namespace

void Knowledge::set(const Footprint& bytes, Value value) {
  const std::scoped_lock lock(mutex_);
  assign(bytes, value);
}

void Knowledge::set_some(const Footprint& bytes, Value value) {
  const std::scoped_lock lock(mutex_);
  std::vector<Run> kept;
  std::ranges::copy_if(unknown_.between(bytes.begin(), bytes.end()), std::back_inserter(kept),
                       [&](const Run& run) { return run.value > value && run.value != Value::kFresh; });
  assign(bytes, value);
  for (const Run& run : kept) {
    unknown_.insert(run);
  }
}

Value Knowledge::worst(const Footprint& bytes) const {
  const std::scoped_lock lock(mutex_);
  return worst_of(bytes);
}

std::vector<Footprint> Knowledge::take_blanks(const Footprint& bytes) {
  const std::scoped_lock lock(mutex_);
  std::vector<Footprint> blanks;
  if (worst_of(bytes) < Value::kBlank) {
    return blanks;
  }
  (bytes.run_count() <= kMostRuns ? bytes : hull_of(bytes)).for_each_run([&](uintptr_t begin, size_t size) {
    const size_t first = blanks.size();
    for (const Run& run : unknown_.between(begin, begin + size)) {
      if (const uintptr_t from = std::max(run.begin, begin); run.value >= Value::kBlank) {
        blanks.emplace_back(from, std::min(run.end, begin + size) - from);
      }
    }
    std::ranges::for_each(std::span(blanks).subspan(first),
                          [this](const auto& blank) { assign(blank, Value::kGuessed); });
  });
  return blanks;
}

void Knowledge::add_host_block(const void* address, size_t size, bool is_pinned) {
  const std::scoped_lock lock(mutex_);
  const auto begin = reinterpret_cast<uintptr_t>(address);
  for (auto stale = host_blocks_.upper_bound(begin + size);
       stale != host_blocks_.end() && stale->first + stale->second.size > begin;) {
    stale = forget(stale);
  }
  host_blocks_[begin] = {.size = size, .is_pinned = is_pinned};
  host_memory_.pageable += is_pinned ? 0 : size;
  note_host_memory();
}

void Knowledge::set_pinned_bytes(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  host_memory_.pinned = bytes;
  note_host_memory();
}

Knowledge::HostMemory Knowledge::host_peak() const {
  const std::scoped_lock lock(mutex_);
  return host_peak_;
}

void Knowledge::note_host_memory() {
  if (host_memory_.pageable + host_memory_.pinned > host_peak_.pageable + host_peak_.pinned) {
    host_peak_ = host_memory_;
  }
}

size_t Knowledge::remove_host_block(const void* address) {
  const std::scoped_lock lock(mutex_);
  const auto block = host_blocks_.find(reinterpret_cast<uintptr_t>(address));
  if (block == host_blocks_.end()) {
    return 0;
  }
  const size_t size = block->second.size;
  forget(block);
  return size;
}

Knowledge::HostBlocks::iterator Knowledge::forget(HostBlocks::iterator block) {
  host_memory_.pageable -= block->second.is_pinned ? 0 : block->second.size;
  touched_on_host_ -= block->second.touched();
  assign({block->first, block->second.size}, Value::kReal);
  return host_blocks_.erase(block);
}

bool Knowledge::set_on_host(const Footprint& bytes, Value value) {
  const std::scoped_lock lock(mutex_);
  const HostBlock* block = host_block_around(bytes);
  if (value == Value::kReal || block != nullptr) {
    assign(bytes, value);
  }
  return value == Value::kReal || bytes.empty() || (block != nullptr && !block->is_shared);
}

void Knowledge::share_host_block(const void* address) {
  const std::scoped_lock lock(mutex_);
  if (HostBlock* block = host_block_around({address, 1})) {
    block->is_shared = true;
  }
}

bool Knowledge::touch_on_host(const Footprint& bytes, size_t budget) {
  const std::scoped_lock lock(mutex_);
  HostBlock* block = host_block_around(bytes);
  if (block == nullptr) {
    return bytes.end() - bytes.begin() <= budget;
  }
  HostBlock grown = *block;
  grown.touched_begin = std::min(grown.touched_begin, bytes.begin());
  grown.touched_end = std::max(grown.touched_end, bytes.end());
  const size_t more = grown.touched() - block->touched();
  if (more != 0 && touched_on_host_ + more > budget) {
    return false;
  }
  touched_on_host_ += more;
  *block = grown;
  return true;
}

Knowledge::HostBlock* Knowledge::host_block_around(const Footprint& bytes) {
  const auto block = host_blocks_.lower_bound(bytes.begin());
  return block != host_blocks_.end() && bytes.end() <= block->first + block->second.size ? &block->second : nullptr;
}

bool Knowledge::touch(const Footprint& bytes, size_t budget) {
  std::vector<uintptr_t> fresh;
  const std::scoped_lock lock(mutex_);
  (bytes.run_count() <= kMostRuns ? bytes : hull_of(bytes)).for_each_run([&](uintptr_t begin, size_t size) {
    for (uintptr_t chunk = begin / kChunk; chunk * kChunk < begin + size; ++chunk) {
      if (!touched_.contains(chunk) && (fresh.empty() || fresh.back() != chunk)) {
        fresh.push_back(chunk);
      }
    }
  });
  if (!fresh.empty() && (touched_.size() + fresh.size()) * kChunk > budget) {
    return false;
  }
  touched_.insert(fresh.begin(), fresh.end());
  return true;
}

void Knowledge::assign(const Footprint& bytes, Value value) {
  const Run* around = unknown_.around(bytes.begin(), bytes.end());
  if (bytes.empty() || (around != nullptr && around->value == value)) {
    return;
  }
  if (value == Value::kReal) {
    if (bytes.run_count() <= kMostRuns && worst_of(hull_of(bytes)) != Value::kReal) {
      bytes.for_each_run([this](uintptr_t begin, size_t size) { unknown_.erase(begin, begin + size); });
    }
  } else if (bytes.run_count() <= kMostRuns) {
    bytes.for_each_run(
        [&](uintptr_t begin, size_t size) { unknown_.insert({.begin = begin, .end = begin + size, .value = value}); });
  } else {
    unknown_.insert({.begin = bytes.begin(),
                     .end = bytes.end(),
                     .value = std::max(value, std::min(worst_of(hull_of(bytes)), Value::kBlank))});
  }
}

Value Knowledge::worst_of(const Footprint& bytes) const {
  Value worst = Value::kReal;
  for (const Run& run : unknown_.between(bytes.begin(), bytes.end())) {
    if (run.value > worst && bytes.intersects(Footprint(run.begin, run.end - run.begin))) {
      worst = run.value;
    }
  }
  return worst;
}

}  // namespace keel::dry
