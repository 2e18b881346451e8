#include "execute/openmp.h"

#include <dlfcn.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "runtime/redirect.h"
#include "runtime/region.h"

namespace keel::ops {
namespace {

constexpr const char* kLibrary = "libtorch_cpu.so";

constinit thread_local InTurns* t_in_turns = nullptr;

// Each replacement below keeps libgomp's original here.
template <auto replacement>
decltype(replacement) g_original = nullptr;

// A helper that a region has started knows nothing of the kernel's count.
int max_threads() {
  return Region::member() != nullptr ? Region::member()->region->limit() : g_original<max_threads>();
}

void parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags) {
  if (Region::member() != nullptr) {
    Region::run(body, data, 1, max_threads());
  } else if (InTurns* turns = t_in_turns) {
    const auto start = std::chrono::steady_clock::now();
    Region::run(body, data, threads != 0 ? static_cast<int>(threads) : max_threads(), max_threads());
    turns->time_in_regions += std::chrono::steady_clock::now() - start;
  } else {
    g_original<parallel>(body, data, threads, flags);
  }
}

int thread_number() { return Region::member() != nullptr ? Region::member()->number : g_original<thread_number>(); }

int thread_count() {
  return Region::member() != nullptr ? Region::member()->region->size() : g_original<thread_count>();
}

int in_parallel() {
  return Region::member() != nullptr ? static_cast<int>(Region::member()->is_parallel) : g_original<in_parallel>();
}

void barrier() { Region::member() != nullptr ? Region::member()->region->barrier() : g_original<barrier>(); }

// Work that any member may take all goes to the first. To libgomp that one is alone, so it gets the whole.
bool is_left_out() { return Region::member() != nullptr && Region::member()->number != 0; }

template <int which, class Result, class... Arguments>
Result unless_left_out(Arguments... arguments) {
  return is_left_out() ? Result() : g_original<unless_left_out<which, Result, Arguments...>>(arguments...);
}

template <int which>
constexpr auto kStartsLoop = unless_left_out<which, bool, int64_t, int64_t, int64_t, int64_t, int64_t*, int64_t*>;

void end_loop() {
  if (!is_left_out()) {
    g_original<end_loop>();
  }
  if (Region::member() != nullptr) {
    barrier();
  }
}

template <auto replacement>
Redirection to(const char* symbol) {
  void* library = dlopen(kLibrary, RTLD_LAZY | RTLD_NOLOAD);
  g_original<replacement> = reinterpret_cast<decltype(replacement)>(dlsym(library, symbol));
  return {.symbol = symbol, .replacement = reinterpret_cast<void*>(replacement)};
}

void redirect_if_known() {
  const std::array redirections{
      to<max_threads>("omp_get_max_threads"),
      to<thread_number>("omp_get_thread_num"),
      to<thread_count>("omp_get_num_threads"),
      to<in_parallel>("omp_in_parallel"),
      to<parallel>("GOMP_parallel"),
      to<barrier>("GOMP_barrier"),
      to<end_loop>("GOMP_loop_end"),
      to<kStartsLoop<0>>("GOMP_loop_dynamic_start"),
      to<kStartsLoop<1>>("GOMP_loop_ordered_dynamic_start"),
      to<unless_left_out<2, void>>("GOMP_loop_end_nowait"),
      to<unless_left_out<3, bool>>("GOMP_single_start"),
      to<unless_left_out<4, unsigned, unsigned>>("GOMP_sections_start"),
      to<unless_left_out<5, void>>("GOMP_sections_end_nowait"),
  };
  // These are locks, or only a member that was given work calls them.
  const std::set<std::string_view> harmless{
      "GOMP_atomic_start",        "GOMP_atomic_end",        "GOMP_critical_start",    "GOMP_critical_end",
      "GOMP_critical_name_start", "GOMP_critical_name_end", "GOMP_loop_dynamic_next", "GOMP_loop_ordered_dynamic_next",
      "GOMP_ordered_start",       "GOMP_ordered_end",       "GOMP_sections_next",     "omp_get_num_procs",
      "omp_set_num_threads"};
  constexpr std::string_view kPurpose = "runs a small kernel's OpenMP pieces on one thread";
  size_t found = 0;
  for (const std::string_view symbol : calls_of(kLibrary)) {
    if (std::ranges::find(redirections, symbol, &Redirection::symbol) != redirections.end()) {
      ++found;
    } else if ((symbol.starts_with("GOMP_") || symbol.starts_with("omp_")) && !harmless.contains(symbol)) {
      return note_not_redirected(kLibrary, kPurpose);
    }
  }
  found == redirections.size() ? redirect_calls(kLibrary, kPurpose, redirections)
                               : note_not_redirected(kLibrary, kPurpose);
}

}  // namespace

void redirect_openmp() {
  static std::once_flag once;
  std::call_once(once, redirect_if_known);
}

InTurns::InTurns() : outer_(std::exchange(t_in_turns, this)) {}

InTurns::~InTurns() { t_in_turns = outer_; }

}  // namespace keel::ops
