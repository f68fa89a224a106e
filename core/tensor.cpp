#include "core/tensor.hpp"

#include <cmath>
#include <cstring>
#include <limits>
#include <new>

#include "core/error.hpp"

namespace tilewright {
namespace {

/// Floats become integers by truncation, saturating, with NaN as 0. Integers wrap.
template <typename To, typename From>
To convert(From value) {
  if constexpr (std::is_same_v<From, Half>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Half>) {
    return Half(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace

Tensor::Tensor(TensorType type) : type_(std::move(type)) {
  const auto count = static_cast<size_t>(type_.bytes());
  data_.reset(static_cast<std::byte*>(::operator new(count, std::align_val_t{kAlignment})),
              [](std::byte* data) { ::operator delete(data, std::align_val_t{kAlignment}); });
  std::memset(data_.get(), 0, count);
}

Tensor Tensor::filled(TensorType type, double value) {
  Tensor tensor(std::move(type));
  dispatch(tensor.dtype(), [&]<typename T>(T) {
    const auto elements = tensor.values<T>();
    std::fill(elements.begin(), elements.end(), convert<T>(value));
  });
  return tensor;
}

Tensor Tensor::reshaped(Shape shape) const {
  expect_size(element_count(shape));
  return {{dtype(), std::move(shape)}, data_};
}

Tensor Tensor::clone() const {
  Tensor copy(type_);
  const auto source = bytes();
  std::copy(source.begin(), source.end(), copy.bytes().begin());
  return copy;
}

Tensor Tensor::cast(DType dtype) const {
  if (dtype == type_.dtype) return *this;
  if (type_.dtype == DType::Bool) {
    // Bytes from a file or a device may be neither 0 nor 1, and then must not be read as bools.
    Tensor flags({DType::UInt8, shape()});
    std::ranges::transform(bytes(), flags.bytes().begin(),
                           [](std::byte flag) { return std::min(flag, std::byte{1}); });
    return flags.cast(dtype);
  }
  Tensor result({dtype, shape()});
  dispatch(type_.dtype, [&]<typename From>(From) {
    dispatch(dtype, [&]<typename To>(To) {
      const auto source = values<From>();
      std::transform(source.begin(), source.end(), result.values<To>().begin(), convert<To, From>);
    });
  });
  return result;
}

std::vector<double> Tensor::to_doubles() const {
  const Tensor wide = cast(DType::Float64);
  const auto elements = wide.values<double>();
  return {elements.begin(), elements.end()};
}

std::vector<int64_t> Tensor::to_integers() const {
  const Tensor wide = cast(DType::Int64);
  const auto elements = wide.values<int64_t>();
  return {elements.begin(), elements.end()};
}

void Tensor::expect_dtype(DType dtype) const {
  if (dtype != type_.dtype)
    throw InputError("expected a {} tensor, got {}", to_string(dtype), to_string(type_));
}

void Tensor::expect_size(int64_t count) const {
  if (count != size()) throw InputError("{} holds {} elements, not {}", to_string(type_), size(), count);
}

}  // namespace tilewright
