#include "observers/staging.h"

#include "commands/work.h"
#include "runtime/bytes.h"

namespace keel::observers {
namespace {

// The host may run thousands of launches ahead, and each holds its pinned copies until it has run.
constexpr size_t kMostStagedAhead = 256 * kMiB;

constinit thread_local size_t t_staged = 0;

// The gaps are left alone, since another stream may be writing to them.
void upload(Stream& stream, const Footprint& bytes, const std::byte* twin) {
  const Driver& driver = stream.device().driver();
  const auto split = bytes.without_longest_step(driver.upload_rows != nullptr ? KEEL_ROWS_LIMIT : 0);
  const Footprint::Step step = split.second;
  split.first.for_each_run([&](uintptr_t start, size_t width) {
    for (int64_t row = 0; row <= step.last; row += KEEL_ROWS_LIMIT) {
      const uintptr_t address = start + (row * step.stride);
      void* to = std::bit_cast<void*>(address);
      const std::byte* from = twin + (address - bytes.begin());
      const size_t rows = std::min<int64_t>(step.last + 1 - row, KEEL_ROWS_LIMIT);
      if (rows == 1) {
        stream.copy(to, from, width, KEEL_HOST_TO_DEVICE);
      } else {
        stream.enqueue([&] { return driver.upload_rows(stream.handle(), to, from, width, step.stride, rows); },
                       "upload_rows");
      }
    }
  });
}

class Staging final : public Observer {
 public:
  explicit Staging(AllocatePinned allocate) : Observer(kStaging), allocate_(allocate) {}

  void observe(Submission& submission) override {
    if (!submission.command().is_work() || submission.replacement != nullptr) {
      submission.proceed();
    } else if (!submission.as<Work>().run_on_device(submission)) {
      run_on_copies(submission, submission.as<Work>());
    }
  }

 private:
  using Blocks = std::vector<std::shared_ptr<void>>;

  void run_on_copies(Submission& submission, Work& work) const {
    Stream& stream = submission.stream();
    const std::span<const Access> accesses = work.accesses();
    const auto blocks = std::make_shared<Blocks>();
    const std::shared_ptr<const void> owner = blocks;
    std::vector<std::byte*> addresses = submission.addresses();
    relocate(accesses, addresses, Access::kDevice,
             [&](const Extent& extent) { return download(stream, extent, *blocks); });
    submission.moved = addresses;
    submission.owner_of_moved = &owner;

    std::optional<Uninterruptible> uninterruptible;
    work.timing == Work::kOnCaller ? stream.drain() : void(uninterruptible.emplace());
    work.run_on_cpu(submission);
    for (size_t index = 0; index < accesses.size(); ++index) {
      if (const Access& access = accesses[index];
          access.side == Access::kDevice && access.writes() && !access.bytes.empty()) {
        upload(stream, access.bytes, addresses[index]);
      }
    }
    if (work.timing == Work::kOnCaller) {
      stream.drain();
    }
    if ((work.kind == Command::kLaunch || work.kind == Command::kFill) && !work.is_continuation) {
      LaunchStats::count_staged();
    }
  }

  std::byte* download(Stream& stream, const Extent& extent, Blocks& blocks) const {
    if (t_staged > kMostStagedAhead) {
      t_staged = 0;
      stream.drain();
    }
    t_staged += extent.size;
    const auto& block = blocks.emplace_back(allocate_(stream, extent.padding() + extent.size));
    std::byte* copy = static_cast<std::byte*>(block.get()) + extent.padding();
    if (!extent.is_overwritten) {
      stream.copy(copy, extent.begin, extent.size, KEEL_DEVICE_TO_HOST);
    }
    return copy;
  }

  const AllocatePinned allocate_;
};

}  // namespace

void start_staging(AllocatePinned allocate) {
  static auto* const observer = new Staging(allocate);
  add_observer(*observer);
}

}  // namespace keel::observers
