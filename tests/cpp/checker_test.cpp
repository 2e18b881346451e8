// The checker against an oracle that keeps every access and every edge of happens-before.

#include "sanitizer/checker.h"

#include <set>

#include "random_views.h"
#include "sanitizer/limits.h"
#include "support.h"

namespace keel::test {
namespace {

using namespace sanitizer;

constexpr int kSteps = 120;
constexpr int kProgramStreams = 4;
constexpr int kHost = kProgramStreams;

using Steps = std::bitset<kSteps>;
using Finding = std::tuple<Report::Kind, int, int>;  // With the two steps.

Actor actor(int stream) { return stream == kHost ? Actor::host() : Actor{.device = stream / 2, .stream = stream % 2}; }

// Every point of the program is the set of all launches that come before it.
struct Oracle {
  struct Use {
    int step;
    int stream;
    View::Bytes bytes;
    bool written;
  };

  struct Tensor {
    int owner;
    int made;
    std::vector<Use> uses{};   // NOLINT(readability-redundant-member-init): initialisers may leave it out.
    std::set<int> recorded{};  // NOLINT(readability-redundant-member-init): likewise.
    bool blamed = false;
  };

  struct Freed {
    Use use;
    int owner;
    int step;
    bool checked = false;
  };

  void access(Tensor& tensor, const Use& use) {
    const Steps known = before[use.stream] | before[kHost];
    std::map<int, int> latest;
    for (const Use& other : tensor.uses) {
      if (!known[other.step] && (other.written || use.written) && (other.bytes & use.bytes).any()) {
        latest[other.stream] = other.step;
      }
    }
    for (const auto& [stream, step] : latest) {
      findings.emplace(Report::Kind::kRace, step, use.step);
    }
    if (use.stream != kHost && use.bytes.any()) {
      tensor.uses.push_back(use);
      if (use.written) {
        write(tensor, use, known);
      }
    }
  }

  void write(Tensor& tensor, const Use& use, const Steps& known) {
    int own = -1;
    for (Freed& old : freed) {
      if (old.owner != tensor.owner || old.step > tensor.made) {
        continue;
      }
      if (old.use.stream == old.owner) {
        own = std::max(own, old.use.step);
      } else if (use.stream == tensor.owner && !std::exchange(old.checked, true) && !known[old.use.step]) {
        findings.emplace(Report::Kind::kReuse, old.use.step, use.step);
      }
    }
    if (own >= 0 && !known[own] && !std::exchange(tensor.blamed, true)) {
      findings.emplace(Report::Kind::kReuse, own, use.step);
    }
  }

  void free(const Tensor& tensor, int step) {
    Steps covered;
    for (const int stream : tensor.recorded) {
      covered |= stream != tensor.owner ? before[stream] : Steps();
    }
    std::map<int, Use> last;
    for (const Use& use : tensor.uses) {
      last.insert_or_assign(use.stream, use);
    }
    for (const auto& [stream, use] : last) {
      if (!covered[use.step]) {
        freed.push_back({.use = use, .owner = tensor.owner, .step = step});
      }
    }
  }

  std::array<Steps, kProgramStreams + 1> before;
  std::vector<Freed> freed;
  std::set<Finding> findings;
};

class Program {
 public:
  explicit Program(unsigned seed) : random_(seed) {
    for (step_ = 0; step_ < kSteps; ++step_) {
      places_[step_].line = step_;
      pick(3) == 0 ? order() : use_memory();
    }
  }

  std::set<Finding> found;
  Oracle oracle;

 private:
  int pick(int count) { return static_cast<int>(random_() % count); }

  void order() {
    auto& [clock, steps] = events_[pick(3)];
    const int stream = pick(kProgramStreams);
    const int waiter = pick(8) == 0 ? kHost : stream;
    if (const int choice = pick(20); choice < 8) {
      clock = checker_.clock_of(actor(stream));
      steps = oracle.before[stream];
    } else if (choice < 19) {
      checker_.order_after(actor(waiter), clock);
      oracle.before[waiter] |= steps;
    } else {
      checker_.order_after(Actor::host(), checker_.clock_of_device(stream / 2));
      oracle.before[kHost] |= oracle.before[stream] | oracle.before[stream % 2 == 0 ? stream + 1 : stream - 1];
    }
  }

  void use_memory() {
    const uintptr_t address = View::kSpace * (1 + pick(4));
    const int stream = pick(kProgramStreams);
    const auto tensor = tensors_.find(address);
    if (const int choice = pick(12); tensor == tensors_.end()) {
      tensors_.emplace(address, Oracle::Tensor{.owner = stream, .made = step_});
      checker_.allocate(address, {.owner = actor(stream), .size = View::kSpace, .place = nullptr});
    } else if (choice < 2) {
      oracle.free(tensor->second, step_);
      tensors_.erase(tensor);
      checker_.free(address);
    } else if (choice < 3) {
      tensor->second.recorded.insert(stream);
      checker_.record_stream(address, actor(stream));
    } else {
      access(address, choice < 4 ? kHost : stream);
    }
  }

  void access(uintptr_t address, int stream) {
    std::vector<Access> operands;
    if (stream != kHost) {
      oracle.before[stream].set(step_);
    }
    for (int count = 1 + pick(2); count > 0; --count) {
      const View view = View::random(random_, address);
      const Access& operand = operands.emplace_back(
          Access{.bytes = view.footprint(), .mode = pick(2) == 0 ? Access::kWrite : Access::kRead});
      oracle.access(tensors_.at(address),
                    {.step = step_, .stream = stream, .bytes = view.bytes(), .written = operand.writes()});
      if (stream == kHost) {
        checker_.check_host("op", &places_[step_], operand);
      }
    }
    if (stream != kHost) {
      checker_.launch(actor(stream), "op", &places_[step_], operands);
    }
  }

  std::mt19937 random_;
  int step_ = 0;
  std::array<SourceLocation, kSteps> places_;
  std::array<std::pair<Clock, Steps>, 3> events_;
  std::map<uintptr_t, Oracle::Tensor> tensors_;
  Checker checker_{[this](const Report& report) {
    found.emplace(report.kind, report.first.place->line, report.second.place->line);
  }};
};

TEST(Checker, ReportsWhatTheOracleDoesOnRandomPrograms) {
  std::map<Report::Kind, int> counts;
  for (unsigned seed = 0; seed < 1500; ++seed) {
    const Program program(seed);
    ASSERT_EQ(program.found, program.oracle.findings) << "seed " << seed;
    for (const Finding& finding : program.found) {
      ++counts[std::get<0>(finding)];
    }
  }
  EXPECT_GT(counts[Report::Kind::kRace], 1000);
  EXPECT_GT(counts[Report::Kind::kReuse], 1000);
}

class ManyPieces : public ::testing::Test {
 protected:
  static constexpr size_t kRows = 4 * Shadow::kMostPieces;

  ManyPieces() { checker.allocate(8, {.owner = actor(0), .size = 8 * kRows, .place = nullptr}); }

  void write(int stream, size_t row) {
    checker.launch(actor(stream), "op", nullptr, {{{.bytes = Footprint(8 + (8 * row), 8), .mode = Access::kWrite}}});
  }

  int reports = 0;
  Checker checker{[this](const Report&) { ++reports; }};
};

TEST_F(ManyPieces, TheFirstOfVeryManyRowsIsStillRemembered) {
  for (size_t row = 0; row < kRows; ++row) {
    write(0, row);
  }
  write(1, 0);
  EXPECT_EQ(reports, 1);
}

TEST_F(ManyPieces, MergingThemInventsNoRace) {
  for (size_t row = 0; row < kRows; ++row) {
    write(0, row);
    if (row == 10) {
      checker.order_after(actor(1), checker.clock_of(actor(0)));
    }
  }
  write(1, 10);
  EXPECT_EQ(reports, 0);
}

TEST_F(ManyPieces, EachOfManyScatteredRowsIsRemembered) {
  constexpr size_t kUsed = 30'000;
  for (size_t row = 0; row < kUsed; row += 2) {
    write(0, row * 7919 % kUsed);
  }
  for (size_t row = 0; row < kUsed; ++row) {
    write(1, row);
  }
  EXPECT_EQ(reports, kUsed / 2);
  EXPECT_TRUE(take_limits().empty());
}

TEST_F(ManyPieces, DroppingSomeIsNoted) {
  for (size_t step = 0; step < Shadow::kMostPieces + 200; ++step) {
    const auto stride = static_cast<int64_t>(2 + step);
    const Footprint two_bytes(std::bit_cast<void*>(uintptr_t{8}), 1, {{2}}, {{stride}});
    checker.launch(actor(0), "op", nullptr, {{{.bytes = two_bytes, .mode = Access::kRead}}});
  }
  EXPECT_EQ(take_limits().size(), 1);
}

class BoundedAccesses : public ManyPieces {
 protected:
  // The kernel may touch any row.
  std::shared_ptr<ExactAccesses> launch_kernel(int stream) {
    auto exact = std::make_shared<ExactAccesses>();
    checker.launch(actor(stream), "kernel", nullptr,
                   {{{.bytes = Footprint(8, 8 * kRows), .mode = Access::kUpdate, .is_bound = true}}},
                   Access::kBothSides, exact);
    return exact;
  }

  void finish(ExactAccesses& exact, size_t row, Access::Mode mode = Access::kWrite) {
    exact.publish({{.bytes = Footprint(8 + (8 * row), 8), .mode = mode}});
    checker.decide();
  }
};

TEST_F(BoundedAccesses, RaceOnlyWhereTheyReallyMeet) {
  const std::array kernels{launch_kernel(0), launch_kernel(1), launch_kernel(2), launch_kernel(3)};
  finish(*kernels[3], 2, Access::kRead);
  finish(*kernels[0], 1);
  finish(*kernels[2], 2, Access::kRead);
  EXPECT_EQ(reports, 0);
  finish(*kernels[1], 1, Access::kRead);
  EXPECT_EQ(reports, 1);
}

TEST_F(BoundedAccesses, AreJudgedByTheClocksOfTheirLaunch) {
  const auto kernel = launch_kernel(0);
  write(1, 5);
  checker.order_after(Actor::host(), checker.clock_of_device(0));
  write(2, 5);
  checker.free(8);
  EXPECT_EQ(reports, 0);
  finish(*kernel, 5);
  EXPECT_EQ(reports, 1);
}

TEST_F(BoundedAccesses, HideNoEarlierAccess) {
  write(0, 5);
  for (size_t row = 100; row < 300; ++row) {
    finish(*launch_kernel(0), row);
  }
  write(1, 6);
  EXPECT_EQ(reports, 0);
  write(1, 5);
  write(1, 100);
  EXPECT_EQ(reports, 2);
}

}  // namespace
}  // namespace keel::test
