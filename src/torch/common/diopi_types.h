#pragma once

#include <c10/core/ScalarType.h>
#include <keel/diopi.h>

#include <array>

namespace keel {

// The index is a diopiDtype_t. ATen has no tfloat32, whose bits are a float's.
inline constexpr std::array kDiopiTypes{
    c10::kChar,     c10::kByte,   c10::kShort,       c10::kUInt16,       c10::kInt,          c10::kUInt32,
    c10::kLong,     c10::kUInt64, c10::kHalf,        c10::kFloat,        c10::kDouble,       c10::kBool,
    c10::kBFloat16, c10::kFloat,  c10::kComplexHalf, c10::kComplexFloat, c10::kComplexDouble};

}  // namespace keel
