// Element types.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace tilewright {

enum class DType {
  Bool,
  Int8,
  UInt8,
  Int16,
  UInt16,
  Int32,
  UInt32,
  Int64,
  UInt64,
  Float16,
  Float32,
  Float64
};

/// An IEEE binary16 value. It only stores: arithmetic goes through float.
struct Half {
  Half() = default;
  explicit Half(float value);
  explicit operator float() const;
  uint16_t bits = 0;
};

/// Bytes per element. A bool takes one byte, which holds 0 or 1.
int64_t size_of(DType dtype);
bool is_float(DType dtype);
/// True for the signed integers and the floats.
bool is_signed(DType dtype);
/// NumPy's name, such as "float32".
std::string_view to_string(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);

/// Calls `function(T{})`, where T is the C++ type that stores `dtype`.
template <typename Function>
decltype(auto) dispatch(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::Bool: return function(bool{});
    case DType::Int8: return function(int8_t{});
    case DType::UInt8: return function(uint8_t{});
    case DType::Int16: return function(int16_t{});
    case DType::UInt16: return function(uint16_t{});
    case DType::Int32: return function(int32_t{});
    case DType::UInt32: return function(uint32_t{});
    case DType::Int64: return function(int64_t{});
    case DType::UInt64: return function(uint64_t{});
    case DType::Float16: return function(Half{});
    case DType::Float32: return function(float{});
    case DType::Float64: break;
  }
  return function(double{});
}

/// The DType that the C++ type T stores.
template <typename T>
DType dtype_of() {
  auto dtype = DType::Bool;
  while (dtype != DType::Float64 &&
         !dispatch(dtype, [](auto element) { return std::is_same_v<decltype(element), T>; })) {
    dtype = static_cast<DType>(static_cast<int>(dtype) + 1);
  }
  return dtype;
}

}  // namespace tilewright
