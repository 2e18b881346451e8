#include "ranks/deadlock.h"

#include <vector>

#include "runtime/error.h"

namespace keel::ranks {
namespace {

auto never_comes(const Standstills& all, const std::set<FileAddress>& deadlocked) {
  return [&all, &deadlocked](const Standstill::Awaited& awaited) {
    return deadlocked.contains(awaited.process) && (awaited.has_queued || all.at(awaited.process).host_is_blocked);
  };
}

std::string describe_cycle(const Standstills& all, const std::set<FileAddress>& deadlocked, FileAddress next) {
  const auto is_stuck = never_comes(all, deadlocked);
  std::vector<FileAddress> path;
  while (std::ranges::count(path, next) == 0) {
    path.push_back(next);
    const auto& awaited = all.at(next).waits.begin()->awaited;
    next = std::ranges::find_if(awaited, is_stuck)->process;
  }
  const auto name = [&](const FileAddress& process) { return concat("rank ", all.at(process).waits.begin()->rank); };
  std::string text = name(next) + " waits for ";
  for (auto step = std::ranges::find(path, next) + 1; step != path.end(); ++step) {
    text += name(*step) + ", which waits for ";
  }
  return text + name(next);
}

}  // namespace

std::set<FileAddress> find_deadlocked(const Standstills& all) {
  std::set<FileAddress> deadlocked;
  for (const auto& [process, standstill] : all) {
    if (!standstill.waits.empty()) {
      deadlocked.insert(process);
    }
  }
  const auto is_stuck = never_comes(all, deadlocked);
  const auto may_end = [&](const Standstill::Wait& wait) {
    return wait.needs_all ? std::ranges::none_of(wait.awaited, is_stuck)
                          : wait.awaited.empty() || !std::ranges::all_of(wait.awaited, is_stuck);
  };
  const auto may_go_on = [&](const FileAddress& process) {
    return std::ranges::any_of(all.at(process).waits, may_end);
  };
  while (std::erase_if(deadlocked, may_go_on) != 0) {
  }
  return deadlocked;
}

std::string describe_deadlock(const Standstills& all, const std::set<FileAddress>& deadlocked) {
  std::multimap<int, std::pair<FileAddress, std::string_view>> waits;
  for (const FileAddress& process : deadlocked) {
    for (const Standstill::Wait& wait : all.at(process).waits) {
      waits.emplace(wait.rank, std::pair(process, wait.description.view()));
    }
  }
  std::string text = "deadlock: " + describe_cycle(all, deadlocked, waits.begin()->second.first);
  for (const auto& [rank, wait] : waits) {
    if (const std::string_view op = all.at(wait.first).keels_own_wait.view(); !op.empty()) {
      text = concat("unsupported: Keel has to wait for the stream of rank ", rank, " before it can run ", op,
                    ", which a chip need not do. So the ranks cannot go on here, though they might there.");
    }
  }
  for (const auto& [rank, wait] : waits) {
    text.append("\n").append(wait.second);
  }
  return text;
}

}  // namespace keel::ranks
