#include "core/dtype.hpp"

#include <fp16.h>

#include <algorithm>
#include <array>

namespace tilewright {
namespace {

constexpr std::array<std::string_view, 12> kNames = {"bool",   "int8",    "uint8",   "int16",
                                                     "uint16", "int32",   "uint32",  "int64",
                                                     "uint64", "float16", "float32", "float64"};

}  // namespace

Half::Half(float value) : bits(fp16_ieee_from_fp32_value(value)) {}

Half::operator float() const { return fp16_ieee_to_fp32_value(bits); }

int64_t size_of(DType dtype) {
  return dispatch(dtype, [](auto element) { return int64_t{sizeof(element)}; });
}

bool is_float(DType dtype) { return dtype >= DType::Float16; }

bool is_signed(DType dtype) {
  return is_float(dtype) || dispatch(dtype, [](auto element) { return std::is_signed_v<decltype(element)>; });
}

std::string_view to_string(DType dtype) { return kNames.at(static_cast<size_t>(dtype)); }

std::optional<DType> parse_dtype(std::string_view name) {
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<DType>(found - kNames.begin());
}

}  // namespace tilewright
