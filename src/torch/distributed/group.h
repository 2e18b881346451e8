#pragma once

#include <map>

#include "symmetric/communicator.h"

namespace keel::distributed {

// Operations in one lane run in order, whichever streams they are on. Lanes are independent, so that a send never waits
// behind a receive.
struct Lane {
  enum Kind : uint8_t { kCollectives, kSends, kReceives };

  auto operator<=>(const Lane&) const = default;

  Kind kind = kCollectives;
  int peer = 0;
};

// Runs a communicator's blocking calls on streams.
class Group {
 public:
  using Task = std::function<void(symmetric::Communicator&)>;

  // Collective.
  Group(const symmetric::Team& team, const std::function<std::unique_ptr<symmetric::Link>()>& connect);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  symmetric::Peers& peers() { return communicator_->peers(); }

  // For asynchronous operations. The program cannot get this stream for anything else.
  Stream& own_stream(int device, Lane lane);

  // Throws if the group has failed. A later failure goes to the stream, under this name.
  void queue(Stream& stream, Lane lane, const char* name, Task task);

  // Waits for what other ranks may need of this one, which is everything but its receives.
  void flush();

  // Fails whatever is still queued, here and on the other ranks. `how` follows this rank's name in their errors.
  void leave(const char* how);

  static void for_each(const std::function<void(Group&)>& action);

 private:
  struct LaneState {
    std::map<int, Stream*> streams;  // By device.
    std::shared_ptr<Event> last;
  };

  void wait_for_lanes(bool receives_too);

  std::unique_ptr<symmetric::Communicator> communicator_;
  std::mutex mutex_;
  std::map<Lane, LaneState> lanes_;
};

}  // namespace keel::distributed
