// keel-check-driver: checks a driver against the promises of driver.h. It needs neither PyTorch nor Python.

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <iostream>

#include "conformance/kit.h"

namespace keel::conformance {
namespace {

constexpr unsigned kSecondsAllowed = 20;

// The exit statuses of a check's process. None is 0, with which a driver may end it.
enum Outcome : uint8_t { kKept = 70, kBroken, kSkipped };

void say(const char* verdict, const Promise& promise, const std::string& detail) {
  std::cout << verdict << promise.text << (detail.empty() ? "" : "\n         ") << detail << '\n' << std::flush;
}

// The second rank starts before the driver is loaded, since a vendor's library may not survive a fork. It tells only
// of a failure, and the first then finds that it has stopped.
void check_with_two_ranks(const Promise& promise, const std::filesystem::path& library) {
  std::array<int, 2> ends{};
  const pid_t second = socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0 ? fork() : -1;
  if (second < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot start the second rank");
  }
  const int32_t rank = second == 0 ? 1 : 0;
  close(ends.at(1 - rank));
  const auto check = [&] { promise.check(*new Kit(Driver::load(library), rank, ends.at(rank))); };
  if (rank == 0) {
    check();
    return;
  }
  alarm(kSecondsAllowed);
  try {
    check();
  } catch (const Skip&) {  // NOLINT(bugprone-empty-catch): the first rank skips too.
  } catch (const std::exception& error) {
    std::cout << "         On the second rank: " << error.what() << '\n' << std::flush;
  }
  _exit(0);
}

Outcome check_here(const Promise& promise, const std::filesystem::path& library) {
  try {
    // The kit is never destroyed, since the driver's threads may still be using it.
    promise.ranks == 2 ? check_with_two_ranks(promise, library) : promise.check(*new Kit(Driver::load(library)));
    say("ok       ", promise, "");
    return kKept;
  } catch (const Skip& skip) {
    say("skipped  ", promise, skip.what());
    return kSkipped;
  } catch (const std::exception& error) {
    say("BROKEN   ", promise, error.what());
    return kBroken;
  }
}

// The check runs in a process of its own, so that a crash or a hang is one promise's verdict.
bool is_broken(const Promise& promise, const std::filesystem::path& library) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(kSecondsAllowed);
    _exit(check_here(promise, library));
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) {
    throw std::system_error(errno, std::generic_category(), "fork");
  }
  if (WIFSIGNALED(status)) {
    say("BROKEN   ", promise,
        WTERMSIG(status) == SIGALRM
            ? concat("it did not finish within ", kSecondsAllowed, " s")
            : concat("it crashed: ", strsignal(WTERMSIG(status))));  // NOLINT(concurrency-mt-unsafe)
    return true;
  }
  const int code = WEXITSTATUS(status);
  if (code != kKept && code != kSkipped && code != kBroken) {
    say("BROKEN   ", promise, concat("the driver ended the process with status ", code));
  }
  return code != kKept && code != kSkipped;
}

int run(const std::string& name_or_path) {
  const auto library =
      Driver::find(name_or_path, std::filesystem::read_symlink("/proc/self/exe").parent_path(), "the driver ");
  int checked = 0;
  int broken = 0;
  for (const auto& promises : {device_promises(), stream_promises(), extension_promises(), symmetric_promises()}) {
    for (const Promise& promise : promises) {
      broken += is_broken(promise, library) ? 1 : 0;
      if (++checked == 1 && broken == 1) {
        return 1;  // Every other check would fail in the same way.
      }
    }
  }
  std::cout << '\n'
            << (broken == 0 ? "The driver keeps its promises."
                            : concat("Broken promises: ", broken, " of ", checked, "."))
            << '\n';
  return broken == 0 ? 0 : 1;
}

}  // namespace
}  // namespace keel::conformance

int main(int count, char** arguments) try {
  if (count != 2 || arguments[1][0] == '-') {
    std::cerr << "usage: keel-check-driver NAME_OR_PATH\n";
    return 2;
  }
  return keel::conformance::run(arguments[1]);
} catch (const std::exception& error) {
  std::cerr << "keel check-driver: " << error.what() << '\n';
  return 2;
}
