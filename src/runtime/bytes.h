#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace keel {

inline constexpr size_t kKiB = size_t{1} << 10;
inline constexpr size_t kMiB = size_t{1} << 20;
inline constexpr size_t kGiB = size_t{1} << 30;

constexpr size_t round_down(size_t value, size_t step) { return value / step * step; }
constexpr size_t round_up(size_t value, size_t step) { return round_down(value + step - 1, step); }

// Returns text like "1.50 GiB", as in PyTorch's messages.
std::string format_bytes(uint64_t bytes);

// Reads "512MiB", "16 GB", "1.5g" or a number of bytes. Every unit is a power of 1024, as when a GPU is sold.
std::optional<uint64_t> parse_bytes(std::string_view text);

}  // namespace keel
