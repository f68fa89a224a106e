// Primitives that turn each row along some axes into another row.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/error.hpp"
#include "ops/reference/reference.hpp"

namespace tilewright::reference {
namespace {

/// Calls `function(input row, output row)` for each row, where a row runs over all of `axes`.
template <typename From, typename To, typename Function>
Tensor map_rows(const Tensor& tensor, const std::vector<int64_t>& axes, const TensorType& result,
                const Function& function) {
  std::vector<int64_t> order(result.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](int64_t axis) { return std::ranges::count(axes, axis) == 0; });
  std::vector<int64_t> back(order.size());
  Shape shape;
  for (const int64_t axis : order) {
    back[axis] = std::ssize(shape);
    shape.push_back(result.shape[axis]);
  }
  const Tensor input = transposed(tensor, order).cast(dtype_of<From>());
  Tensor output({dtype_of<To>(), shape});
  const size_t kept = order.size() - axes.size();
  const int64_t input_length = extent_of(input.shape(), kept, order.size());
  const int64_t output_length = extent_of(shape, kept, order.size());
  const std::span<const From> source = input.values<From>();
  const std::span<To> target = output.values<To>();
  for (int64_t row = 0; row * output_length < std::ssize(target); ++row)
    function(source.subspan(row * input_length, input_length),
             target.subspan(row * output_length, output_length));
  return transposed(output.cast(result.dtype), back);
}

template <typename T>
T reduce_row(ops::ReduceKind kind, std::span<const T> row, T identity) {
  using enum ops::ReduceKind;
  T value = identity;
  for (const T x : row) {
    switch (kind) {
      case Min: value = lesser(value, x); break;
      case Max: value = greater(value, x); break;
      case Product: value = Wrapping<T>(value) * Wrapping<T>(x); break;
      default: value = Wrapping<T>(value) + Wrapping<T>(x);
    }
  }
  return kind == Mean ? T(static_cast<double>(value) / static_cast<double>(row.size())) : value;
}

}  // namespace

Tensor extreme_value(DType dtype, bool highest) {
  if (dtype == DType::Bool) return Tensor::filled({dtype, {}}, highest ? 1 : 0);
  // Integers saturate.
  return Tensor::filled({dtype, {}}, (highest ? 1 : -1) * std::numeric_limits<double>::infinity());
}

Tensor run(const ops::Reduce& op, Inputs in, const TensorType& result) {
  using enum ops::ReduceKind;
  const Tensor start = op.kind == Min || op.kind == Max
                           ? extreme_value(result.dtype, op.kind == Min)
                           : Tensor::filled({result.dtype, {}}, op.kind == Product ? 1 : 0);
  return widened(result.dtype, [&]<typename T>(T) {
    const T identity = start.cast(dtype_of<T>()).template values<T>()[0];
    return map_rows<T, T>(in[0], op.axes, result,
                          [&](auto row, auto output) { output[0] = reduce_row(op.kind, row, identity); });
  });
}

Tensor run(const ops::ArgReduce& op, Inputs in, const TensorType& result) {
  return widened(in[0].dtype(), [&]<typename T>(T) {
    const auto beats = [&](T a, T b) {
      return !std::isnan(b) && (std::isnan(a) || (op.largest ? a > b : a < b));
    };
    return map_rows<T, int64_t>(in[0], {op.axis}, result, [&](auto row, auto output) {
      int64_t best = 0;
      for (int64_t index = 1; index < std::ssize(row); ++index) {
        if (op.last ? !beats(row[best], row[index]) : beats(row[index], row[best])) best = index;
      }
      output[0] = best;
    });
  });
}

Tensor run(const ops::Softmax& op, Inputs in, const TensorType& result) {
  return map_rows<double, double>(in[0], {op.axis}, result, [&](auto row, auto output) {
    const double largest = reduce_row(ops::ReduceKind::Max, row, row[0]);
    double sum = 0;
    for (size_t index = 0; index < row.size(); ++index) sum += output[index] = std::exp(row[index] - largest);
    const double log_sum = std::log(sum);
    for (size_t index = 0; index < row.size(); ++index)
      output[index] = op.logarithm ? row[index] - largest - log_sum : output[index] / sum;
  });
}

Tensor run(const ops::Normalize& op, Inputs in, const TensorType& result) {
  return map_rows<double, double>(in[0], op.axes, result, [&](auto row, auto output) {
    const double mean = op.centered ? reduce_row(ops::ReduceKind::Mean, row, 0.0) : 0;
    double squares = 0;
    for (const double x : row) squares += (x - mean) * (x - mean);
    const double deviation = std::sqrt(squares / static_cast<double>(row.size()) + op.epsilon);
    for (size_t index = 0; index < row.size(); ++index) output[index] = (row[index] - mean) / deviation;
  });
}

Tensor run(const ops::Resample& op, Inputs in, const TensorType& result) {
  std::vector<int64_t> indices = in[1].to_integers();
  for (int64_t& index : indices) index = checked_index(index, in[0].shape()[op.axis]);
  const std::vector<double> weights = in[2].to_doubles();
  const int64_t taps = in[1].shape()[1];
  return map_rows<double, double>(in[0], {op.axis}, result, [&](auto row, auto output) {
    for (size_t entry = 0; entry < indices.size(); ++entry)
      output[entry / taps] += weights[entry] * row[indices[entry]];
  });
}

Tensor run(const ops::Cumulate& op, Inputs in, const TensorType& result) {
  return widened(result.dtype, [&]<typename T>(T) {
    using Sum = Wrapping<T>;
    return map_rows<Sum, Sum>(in[0], {op.axis}, result, [&](auto row, auto output) {
      std::partial_sum(row.begin(), row.end(), output.begin(),
                       [&](Sum a, Sum b) { return op.product ? a * b : a + b; });
    });
  });
}

Tensors run(const ops::TopK& op, Inputs in, const TensorType& result) {
  const int64_t count = op.count == kDynamic ? in[1].to_integers()[0] : op.count.fixed();
  const int64_t extent = in[0].shape()[op.axis];
  if (count < 0 || count > extent) throw InputError("cannot take {} of {} elements", count, extent);
  TensorType type = {DType::Int64, result.shape};
  type.shape[op.axis] = count;
  const Tensor indices = widened(in[0].dtype(), [&]<typename T>(T) {
    const auto above = [](T a, T b) { return !std::isnan(b) && (std::isnan(a) || a > b); };
    std::vector<int64_t> order(extent);
    return map_rows<T, int64_t>(in[0], {op.axis}, type, [&](auto row, auto output) {
      std::iota(order.begin(), order.end(), 0);
      std::partial_sort_copy(order.begin(), order.end(), output.begin(), output.end(),
                             [&](int64_t a, int64_t b) {
                               if (above(row[a], row[b])) return op.largest;
                               return above(row[b], row[a]) ? !op.largest : a < b;
                             });
    });
  });
  if (op.indices_only) return {indices};
  return {run(ops::GatherElements{op.axis}, Tensors{in[0], indices}, {result.dtype, type.shape}), indices};
}

}  // namespace tilewright::reference
