#include "user_kernels/findings.h"

#include "core/refusal.h"
#include "core/target.h"
#include "observers/races.h"
#include "runtime/bytes.h"

namespace keel::user_kernels {
namespace {

using machine::Finding;
using sanitizer::Report;

std::string text_of(machine::Grid grid) { return concat("(", grid[0], ", ", grid[1], ", ", grid[2], ")"); }

// A pointer of mixed origin is blamed on the argument that is nearest to its address.
std::optional<size_t> parameter_of(const machine::Launch& launch, const Finding& finding) {
  std::optional<size_t> nearest;
  uintptr_t least = UINTPTR_MAX;
  for (size_t index = 0; index < launch.arguments.size(); ++index) {
    const int allocation = launch.arguments[index].allocation;
    if (allocation >= 0 && (std::cmp_equal(index, finding.parameter) || finding.parameter < 0)) {
      const machine::Range& range = launch.allocations[allocation];
      const uintptr_t distance = finding.address < range.begin ? range.begin - finding.address
                                                               : finding.address - std::min(finding.address, range.end);
      if (distance < least && (distance == 0 || finding.parameter != machine::kNoOrigin)) {
        least = distance;
        nearest = index;
      }
    }
  }
  return nearest;
}

}  // namespace

sanitizer::Allocation origin_of(std::span<const sanitizer::Unwritten::Run> unwritten, uintptr_t address) {
  const auto found =
      std::ranges::find_if(unwritten, [&](const auto& run) { return run.begin < address + 8 && address < run.end; });
  return found != unwritten.end() ? found->origin : sanitizer::Allocation{};
}

std::string Findings::describe_memory(const Finding& finding) const {
  const std::optional<size_t> parameter = parameter_of(launch_, finding);
  if (!parameter) {
    return concat("address ", std::showbase, std::hex, finding.address, ", which comes from no tensor argument");
  }
  const machine::Range& range = launch_.allocations[launch_.arguments[*parameter].allocation];
  const auto offset = static_cast<int64_t>(finding.address - range.begin);
  return concat("bytes ", offset, " to ", static_cast<int64_t>(offset + finding.bytes - 1), " of argument '",
                invocation_.kernel.code->parameters[*parameter].name, "', whose allocation has ",
                range.end - range.begin, " bytes");
}

std::exception_ptr Findings::error_for(const Finding& fault) const {
  std::string what = concat(fault.site.writes ? "writes " : "reads ", describe_memory(fault));
  if (fault.kind == Finding::kAssertion || fault.kind == Finding::kInterrupted) {
    what = fault.kind == Finding::kAssertion ? concat("stops: Assertion `", fault.message, "` failed")
                                             : "was ended by Ctrl-C, so the launch's results are incomplete";
  }
  const std::string details =
      concat("keel: ", invocation_.kernel.reported_name, ": program ", text_of(fault.site.program), " of ",
             text_of(launch_.grid), " ", what, "\n  at ", SourceLocation::describe(fault.site.line, "  "),
             "\n  launched at ", SourceLocation::describe(invocation_.place, "  "));
  if (fault.kind == Finding::kInterrupted) {
    return refusal(details);
  }
  const CudaError code = fault.kind == Finding::kAssertion
                             ? CudaError::kAssert
                             : (fault.kind == Finding::kUnmapped ? CudaError::kIllegalAddress : CudaError::kMisaligned);
  return cuda_error(code, details + "\n  As on a GPU, this process cannot use the device again.");
}

// The launch counts as the caller of a kernel's line, so that a suppression can name either.
sanitizer::Use Findings::use_at(const machine::Site& site) const {
  const SourceLocation* place = invocation_.place;
  if (site.line != nullptr) {
    SourceLocation line = *site.line;
    line.caller = place;
    place = SourceLocation::of(std::move(line));
  }
  return {.moment = {.actor = stream_.actor(), .time = 0},
          .op = invocation_.kernel.reported_name,
          .place = place,
          .written = site.writes};
}

void Findings::report(const Finding& finding, std::span<const sanitizer::Unwritten::Run> unwritten) const {
  const bool has_two_sites = finding.kind != Finding::kOutside;
  const machine::Site& first = has_two_sites ? finding.earlier : finding.site;
  const auto kind = finding.kind == Finding::kRace ? Report::Kind::kRace : Report::Kind::kUnwritten;
  observers::report({.kind = has_two_sites ? kind : Report::Kind::kBounds,
                     .first = use_at(first),
                     .second = use_at(finding.site),
                     .allocation = finding.kind == Finding::kUnwritten ? origin_of(unwritten, finding.address)
                                                                       : sanitizer::Allocation{},
                     .kernel = std::make_shared<const sanitizer::InKernel>(
                         sanitizer::InKernel{.programs = {text_of(first.program), text_of(finding.site.program)},
                                             .grid = text_of(launch_.grid),
                                             .memory = describe_memory(finding),
                                             .launch = invocation_.place})},
                    target().name, /*is_repeat=*/false);
}

}  // namespace keel::user_kernels
