#pragma once

// The machine's loops are plain C++. The compiler vectorises each for several instruction sets, and the running CPU
// picks one.
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define KEEL_HAS_X86_LEVELS 1
#else
#define KEEL_HAS_X86_LEVELS 0
#endif

// A loop's result may be exactly one of its operands, which the compiler's own test for overlap would refuse.
#ifdef __clang__
#define KEEL_INDEPENDENT_LANES _Pragma("clang loop vectorize(assume_safety)")
#else
#define KEEL_INDEPENDENT_LANES _Pragma("GCC ivdep")
#endif

namespace keel::machine {

#if KEEL_HAS_X86_LEVELS
inline bool has_avx2() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") != 0 && __builtin_cpu_supports("fma") != 0;
}

inline bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("avx512bw") != 0 && __builtin_cpu_supports("avx512dq") != 0 &&
         __builtin_cpu_supports("avx512vl") != 0;
}
#endif

template <auto body>
struct Vectorized;

template <class Result, class... Arguments, Result (*body)(Arguments...)>
struct Vectorized<body> {
#if KEEL_HAS_X86_LEVELS
  [[gnu::target("avx2,fma"), gnu::flatten]] static Result avx2(Arguments... arguments) { return body(arguments...); }

  [[gnu::target("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl"), gnu::flatten]] static Result avx512(
      Arguments... arguments) {
    return body(arguments...);
  }

  static auto best() { return has_avx512() ? avx512 : has_avx2() ? avx2 : body; }
#else
  static auto best() { return body; }
#endif
};

// Calls the best version of a function.
template <auto body, class... Arguments>
decltype(auto) call_vectorized(Arguments... arguments) {
  static const auto best = Vectorized<body>::best();
  return best(arguments...);
}

}  // namespace keel::machine
