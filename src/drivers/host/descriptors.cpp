#include "descriptors.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>
#include <system_error>

namespace keel::host {
namespace {

// What a rank tells the others after each step.
struct StepResult {
  sockaddr_un address;
  socklen_t length;
  std::array<char, 128> failure;
};

// The sender's rank, with two descriptors attached.
struct DescriptorMessage {
  DescriptorMessage() = default;
  DescriptorMessage(const DescriptorMessage&) = delete;
  DescriptorMessage& operator=(const DescriptorMessage&) = delete;
  ~DescriptorMessage() = default;

  int32_t rank = -1;
  iovec body{.iov_base = &rank, .iov_len = sizeof(rank)};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(2 * sizeof(int))> control{};
  msghdr message{.msg_name = nullptr,
                 .msg_namelen = 0,
                 .msg_iov = &body,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size(),
                 .msg_flags = 0};
};

Descriptor new_socket() {
  return Descriptor(checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket"));
}

bool is_own_user(const Descriptor& connection) {
  ucred other{};
  socklen_t length = sizeof(other);
  return getsockopt(connection.number(), SOL_SOCKET, SO_PEERCRED, &other, &length) == 0 && other.uid == geteuid();
}

Descriptor listen_at_any_name(StepResult& notice) {
  Descriptor listener = new_socket();
  auto* address = reinterpret_cast<sockaddr*>(&notice.address);
  notice.address.sun_family = AF_UNIX;
  checked(bind(listener.number(), address, sizeof(sa_family_t)), "bind");  // The kernel picks an abstract name.
  checked(listen(listener.number(), SOMAXCONN), "listen");
  notice.length = sizeof(notice.address);
  checked(getsockname(listener.number(), address, &notice.length), "getsockname");
  return listener;
}

// The parcel waits in the listener's backlog, so nobody blocks.
void send_to(const StepResult& peer, int32_t own_rank, std::array<int, 2> descriptors) {
  const Descriptor connection = new_socket();
  checked(connect(connection.number(), reinterpret_cast<const sockaddr*>(&peer.address), peer.length), "connect");
  if (!is_own_user(connection)) {
    throw std::runtime_error("a rank belongs to another user");
  }
  DescriptorMessage parcel;
  parcel.rank = own_rank;
  cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(sizeof(descriptors));
  std::memcpy(CMSG_DATA(header), descriptors.data(), sizeof(descriptors));
  checked(static_cast<int>(sendmsg(connection.number(), &parcel.message, MSG_NOSIGNAL)), "sendmsg");
}

std::vector<std::array<Descriptor, 2>> receive_all(const Descriptor& listener, const KeelTeam& team) {
  std::vector<std::array<Descriptor, 2>> received(team.size);
  for (int missing = team.size - 1; missing > 0;) {
    const Descriptor connection(checked(accept4(listener.number(), nullptr, nullptr, SOCK_CLOEXEC), "accept"));
    DescriptorMessage parcel;
    if (!is_own_user(connection) ||
        recvmsg(connection.number(), &parcel.message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT) != sizeof(parcel.rank)) {
      continue;
    }
    std::array<int, 2> numbers{};
    const cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
    if (header == nullptr || header->cmsg_len != CMSG_LEN(sizeof(numbers))) {
      throw std::system_error(EMFILE, std::generic_category(), "recvmsg");
    }
    std::memcpy(numbers.data(), CMSG_DATA(header), sizeof(numbers));
    received.at(parcel.rank) = {Descriptor(numbers[0]), Descriptor(numbers[1])};
    --missing;
  }
  return received;
}

// A rank whose step fails still tells the others, so that none waits for it.
template <class Step>
std::vector<StepResult> together(const KeelTeam& team, const Step& step) {
  StepResult mine{};
  try {
    step(mine);
  } catch (const std::exception& error) {
    std::snprintf(mine.failure.data(), mine.failure.size(), "%s", error.what());
  }
  std::vector<StepResult> all(team.size);
  if (team.gather(team.context, &mine, sizeof(mine), all.data()) != KEEL_OK) {
    throw std::runtime_error("the ranks did not meet");
  }
  for (int rank = 0; rank < team.size; ++rank) {
    if (all[rank].failure[0] != 0) {
      throw std::runtime_error("rank " + std::to_string(rank) + " cannot share memory: " + all[rank].failure.data());
    }
  }
  return all;
}

}  // namespace

int checked(int result, const char* call) {
  if (result < 0) {
    throw std::system_error(errno, std::generic_category(), call);
  }
  return result;
}

std::vector<std::array<Descriptor, 2>> trade_descriptors(const KeelTeam& team, std::array<int, 2> mine) {
  Descriptor listener;
  const auto listeners = together(team, [&](StepResult& notice) { listener = listen_at_any_name(notice); });
  together(team, [&](StepResult&) {
    for (int rank = 0; rank < team.size; ++rank) {
      if (rank != team.rank) {
        send_to(listeners[rank], team.rank, mine);
      }
    }
  });
  return receive_all(listener, team);
}

}  // namespace keel::host
