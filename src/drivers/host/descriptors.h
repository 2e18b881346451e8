#pragma once

#include <keel/driver.h>
#include <unistd.h>

#include <array>
#include <utility>
#include <vector>

namespace keel::host {

// Returns `result`, or throws std::system_error for errno if it is negative.
int checked(int result, const char* call);

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) {
      close(number_);
    }
  }

  int number() const { return number_; }

 private:
  int number_ = -1;
};

// All ranks call this. It gives two descriptors to every other rank, and returns theirs by rank. They travel over
// sockets that have no file, and only between processes of one user. If one rank cannot send, all throw.
std::vector<std::array<Descriptor, 2>> trade_descriptors(const KeelTeam& team, std::array<int, 2> mine);

}  // namespace keel::host
