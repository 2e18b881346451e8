#include "distributed/gloo_link.h"

#include <c10/util/ScopeExit.h>

#include <set>

namespace keel::distributed {
namespace {

using ranks::Duration;
using ranks::RankError;

// After one connection is lost, the link looks this long for others.
constexpr Duration kAfterLoss{1000};

class GlooLink final : public collectives::Link {
 public:
  GlooLink(c10::intrusive_ptr<c10d::Backend> gloo, ranks::Roster roster)
      : roster_(std::move(roster)), gloo_(std::move(gloo)) {}

  void transfer(Lane lane, std::span<const Message<collectives::Source>> sends,
                std::span<const Message<collectives::Target>> receives, Duration timeout) override {
    Transfer transfer;
    const auto forget = c10::make_scope_exit([&] {
      const std::scoped_lock lock(mutex_);
      under_way_.erase(&transfer);
    });
    {
      const std::scoped_lock lock(mutex_);
      if (!gloo_) {
        throw RankError("the group's connections are closed");
      }
      transfer.gloo = gloo_;
      under_way_.insert(&transfer);
      start(transfer, &c10d::Backend::recv, lane, receives);
      start(transfer, &c10d::Backend::send, lane, sends);
    }
    finish(transfer, timeout);
  }

  void close() noexcept override {
    const std::scoped_lock lock(mutex_);
    for (const Transfer* transfer : under_way_) {
      for (const auto& [rank, work] : transfer->works) {
        work->abort();
      }
    }
    gloo_.reset();  // Its sockets close when the last transfer lets go of it.
  }

 private:
  struct Transfer {
    c10::intrusive_ptr<c10d::Backend> gloo;
    std::vector<std::pair<int, c10::intrusive_ptr<c10d::Work>>> works;
    std::set<int> lost;
  };

  template <class Function, class Messages>
  static void start(Transfer& transfer, Function function, Lane lane, const Messages& messages) {
    for (const auto& [rank, bytes] : messages) {
      // NOLINTNEXTLINE(misc-const-correctness): c10d takes it by reference.
      std::vector tensors{at::from_blob(const_cast<std::byte*>(bytes.data()), {std::ssize(bytes)}, at::kByte)};
      try {
        transfer.works.emplace_back(rank, (*transfer.gloo.*function)(tensors, rank, lane));
      } catch (const std::exception&) {
        transfer.lost.insert(rank);
      }
    }
  }

  void finish(Transfer& transfer, Duration timeout) const {
    for (const auto& [rank, work] : transfer.works) {
      try {
        if (!work->wait(transfer.lost.empty() ? timeout : kAfterLoss)) {
          throw RankError("the group's connections are closed");
        }
      } catch (const RankError&) {
        throw;
      } catch (const std::exception& error) {
        if (std::string_view(error.what()).find("Timed out") == std::string_view::npos) {
          transfer.lost.insert(rank);
        } else if (transfer.lost.empty()) {
          throw RankError(roster_.name(rank), " did not arrive within ", timeout.count(), " ms");
        } else {
          break;  // At a time-out Gloo closes every connection, so the rest would seem lost too.
        }
      }
    }
    if (!transfer.lost.empty()) {
      throw RankError("lost the connection to ", roster_.name(std::vector(transfer.lost.begin(), transfer.lost.end())),
                      ", which exited, was killed or failed");
    }
  }

  const ranks::Roster roster_;
  std::mutex mutex_;
  c10::intrusive_ptr<c10d::Backend> gloo_;
  std::set<const Transfer*> under_way_;
};

}  // namespace

std::unique_ptr<collectives::Link> link_over(c10::intrusive_ptr<c10d::Backend> gloo, const ranks::Roster& roster) {
  return std::make_unique<GlooLink>(std::move(gloo), roster);
}

}  // namespace keel::distributed
