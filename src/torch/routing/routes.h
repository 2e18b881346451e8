#pragma once

#include <span>

#include "routing/frame.h"

namespace keel::routing {

// How to call a DIOPI function of one signature.
struct Function {
  const char* name;
  size_t arity;  // This does not count the context.
  bool draws;    // It takes a generator.
  bool (*accepts)(const ops::Plan& plan, const From* sources);
  diopiError_t (*call)(void* address, diopiContext& context, Frame& frame, const From* sources);
};

template <class Type>
inline constexpr bool is_for_tensors = std::is_convertible_v<Type, diopiConstTensorHandle_t> ||
                                       std::is_convertible_v<Type, const diopiConstTensorHandle_t*>;

template <class Type>
bool can_pass(const ops::Plan& plan, From from) {
  if constexpr (std::is_convertible_v<Type, const diopiScalar_t*> || std::is_arithmetic_v<Type>) {
    return is_number(plan, from);
  } else {
    return !is_for_tensors<Type> || is_tensor(plan, from);
  }
}

template <class Signature>
struct Caller;

template <class... Types>
struct Caller<diopiError_t(diopiContextHandle_t, Types...)> {
  static bool accepts(const ops::Plan& plan, const From* sources) { return (can_pass<Types>(plan, *sources++) && ...); }

  static diopiError_t call(void* address, diopiContext& context, Frame& frame, const From* sources) {
    return [&]<size_t... index>(std::index_sequence<index...>) {
      return reinterpret_cast<diopiError_t (*)(diopiContextHandle_t, Types...)>(address)(
          &context, frame.get<Types>(sources[index])...);
    }(std::index_sequence_for<Types...>());
  }

  static Function named(const char* name) {
    return {.name = name,
            .arity = sizeof...(Types),
            .draws = (std::is_same_v<Types, diopiGeneratorHandle_t> || ...),
            .accepts = accepts,
            .call = call};
  }
};

// Sends ATen operators to a DIOPI function. The first route that the library has and that fits a call is taken.
struct Route {
  std::string_view overloads;  // Spaces separate them. Without a namespace they are ATen's.
  Function function;
  std::vector<From> sources;
  bool (*applies)(const ops::Plan& plan) = nullptr;
};

std::span<const Route> routes();

}  // namespace keel::routing
