// A dense row-major array in host memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/shape.hpp"

namespace tilewright {

/// Copies share their elements, as NumPy's views do; `clone` makes a separate one.
class Tensor {
 public:
  /// Allocations start on a cache line, which also suits every vector width.
  static constexpr size_t kAlignment = 64;

  /// An empty float32 vector.
  Tensor() : type_{DType::Float32, {0}} {}
  /// Filled with zeros.
  explicit Tensor(TensorType type);
  /// Uses memory that `data` keeps alive, without a copy.
  Tensor(TensorType type, std::shared_ptr<std::byte> data) : type_(std::move(type)), data_(std::move(data)) {}

  template <typename T>
  static Tensor from(Shape shape, const std::vector<T>& values) {
    Tensor tensor({dtype_of<T>(), std::move(shape)});
    tensor.expect_size(static_cast<int64_t>(values.size()));
    std::copy(values.begin(), values.end(), tensor.values<T>().begin());
    return tensor;
  }
  static Tensor filled(TensorType type, double value);

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int64_t size() const { return element_count(type_.shape); }

  std::span<std::byte> bytes() { return {data_.get(), static_cast<size_t>(type_.bytes())}; }
  std::span<const std::byte> bytes() const { return {data_.get(), static_cast<size_t>(type_.bytes())}; }

  /// The elements. Throws InputError unless T stores this tensor's dtype.
  template <typename T>
  std::span<T> values() {
    expect_dtype(dtype_of<T>());
    return {reinterpret_cast<T*>(data_.get()), static_cast<size_t>(size())};
  }
  template <typename T>
  std::span<const T> values() const {
    expect_dtype(dtype_of<T>());
    return {reinterpret_cast<const T*>(data_.get()), static_cast<size_t>(size())};
  }

  /// The same elements under another shape of equal size.
  Tensor reshaped(Shape shape) const;
  Tensor clone() const;
  /// Converts each element as the Cast primitive does. Shares the elements if the dtype is the same.
  Tensor cast(DType dtype) const;
  std::vector<double> to_doubles() const;
  std::vector<int64_t> to_integers() const;

 private:
  void expect_dtype(DType dtype) const;
  void expect_size(int64_t count) const;

  TensorType type_;
  std::shared_ptr<std::byte> data_;
};

/// Tensors by name: a model's inputs or outputs.
using TensorMap = std::map<std::string, Tensor>;

}  // namespace tilewright
