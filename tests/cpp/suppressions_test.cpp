#include "sanitizer/suppressions.h"

#include <random>
#include <regex>

#include "support.h"

namespace keel::test {
namespace {

using namespace sanitizer;

const SourceLocation* place(const char* file, int line, const char* function, const SourceLocation* caller = nullptr) {
  return SourceLocation::of({.file = file, .line = line, .function = function, .node = {}, .caller = caller});
}

Report race(const SourceLocation* on_default, const SourceLocation* on_side, Report::Kind kind = Report::Kind::kRace) {
  const auto use = [](int stream, const SourceLocation* at) {
    return Use{.moment = {.actor = {.device = 0, .stream = stream}, .time = 1},
               .op = "aten::add",
               .place = at,
               .written = true};
  };
  return {.kind = kind, .first = use(1, on_side), .second = use(0, on_default), .allocation = {}};
}

bool silences(const std::string& rule, const Report& report) { return Suppressions(rule).find(report) != nullptr; }

TEST(Suppressions, APatternMatchesAsItsRegularExpressionDoes) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto word = [&](std::string_view letters) {
    std::string text(random() % 6, ' ');
    std::ranges::generate(text, [&] { return letters[random() % letters.size()]; });
    return text;
  };
  for (int round = 0; round < 1000; ++round) {
    std::string pattern = word("ab*");
    pattern.insert(0, random() % 2, '^').append(random() % 2, '$');
    const std::regex expression(std::regex_replace(pattern, std::regex("\\*"), ".*"));
    const std::string text = word("ab");
    ASSERT_EQ(Suppressions::matches(pattern, text), std::regex_search(text, expression)) << pattern << " " << text;
  }
}

TEST(Suppressions, ARuleMayNameAFileAFunctionOrAModuleOfEitherAccess) {
  const SourceLocation* inner =
      place("/env/site-packages/lib/part/ddp.py", 7, "setup", place("/work/train.py", 3, "main"));
  const Report report = race(place("/work/model.py", 9, "forward"), inner);
  for (const char* rule : {"race:lib/*", "race:^lib.part.ddp$", "race:^setup$", "race:ddp.py:7$", "race:train.py:main",
                           "race:^/work/model.py$", "race_top:setup", "race:nothing\nrace:forward"}) {
    EXPECT_TRUE(silences(rule, report)) << rule;
  }
  for (const char* rule : {"race:^part", "race:ddp.py:70", "race_top:main", "freed:setup", "race:add"}) {
    EXPECT_FALSE(silences(rule, report)) << rule;
  }
  EXPECT_EQ(Suppressions::rule_for(report), "race:lib/part/ddp.py:setup$");
}

TEST(Suppressions, TheRuleForAnInlineExtensionLeavesOutTheCachesFolder) {
  const Report report = race(place("/home/me/.cache/keel/keel-extensions-h100/scale/cuda.cu", 4, "scale"), nullptr);
  EXPECT_EQ(Suppressions::rule_for(report), "race:scale/cuda.cu:4$");
}

TEST(Suppressions, EachReportIsSilencedByTheRuleThatItShows) {
  using enum Report::Kind;
  const std::array<const SourceLocation*, 4> places{
      nullptr, place("", 0, ""), place("^a #b\n*$.py", 1, "f"),
      place("/x/dist-packages/a.py", 2, "<lambda>", place("b.py", 1, "g"))};
  for (const Report::Kind kind : {kRace, kReuse, kFreed, kUnwritten}) {
    for (const SourceLocation* first : places) {
      for (const SourceLocation* second : places) {
        const Report report = race(first, second, kind);
        const std::string rule = Suppressions::rule_for(report);
        EXPECT_TRUE(silences(rule, report)) << rule;
        EXPECT_EQ(rule.find_first_of("#\n"), std::string::npos);
      }
    }
  }
}

}  // namespace
}  // namespace keel::test
