// Convolutions, matrix products and pooling.
#include <algorithm>
#include <array>

#include "core/parallel.hpp"
#include "ops/reference/reference.hpp"

namespace tilewright::reference {
namespace {

/// Output columns that a task computes. Its operand, depth x kPanel, stays in cache while the weights stream
/// by.
constexpr int64_t kPanel = 32;
constexpr int64_t kBlock = 4;

int64_t panels_in(int64_t columns) { return (columns + kPanel - 1) / kPanel; }

/// `left` is [Rows, depth] and `panel` is [depth, kPanel]. The sums stay in registers.
template <int Rows, typename T>
void multiply_rows(const T* left, const T* panel, int64_t depth, int64_t columns, T* output, int64_t stride) {
  for (int64_t first = 0; first < columns; first += kBlock) {
    std::array<std::array<T, kBlock>, Rows> sums = {};
    for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 4
      for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 4
        for (int column = 0; column < kBlock; ++column)
          sums[row][column] += left[row * depth + k] * panel[k * kPanel + first + column];
      }
    }
    for (int row = 0; row < Rows; ++row)
      std::copy_n(sums[row].begin(), std::min(kBlock, columns - first), output + row * stride + first);
  }
}

template <typename T>
void multiply(const T* left, int64_t rows, const std::vector<T>& panel, int64_t columns, T* output,
              int64_t stride) {
  const int64_t depth = std::ssize(panel) / kPanel;
  int64_t row = 0;
  for (; row + kBlock <= rows; row += kBlock)
    multiply_rows<kBlock>(left + row * depth, panel.data(), depth, columns, output + row * stride, stride);
  for (; row < rows; ++row)
    multiply_rows<1>(left + row * depth, panel.data(), depth, columns, output + row * stride, stride);
}

/// Finds the input element under each tap of a window.
struct Taps {
  /// In the padding, and past it (or, transposed, between input elements).
  static constexpr int64_t kPadding = -1, kNowhere = -2;

  const ops::Sliding& sliding;
  Shape input, window, output;
  bool transposed = false;

  /// For one output position, each tap's offset in an input plane.
  std::vector<int64_t> at(int64_t position) const {
    std::vector<int64_t> centre(output.size());
    for (size_t axis = output.size(); axis-- > 0; position /= output[axis])
      centre[axis] = position % output[axis];
    std::vector<int64_t> offsets(element_count(window));
    std::vector<int64_t> tap(window.size());
    for (int64_t& offset : offsets) {
      offset = locate(centre, tap);
      advance(tap, window);
    }
    return offsets;
  }

  int64_t locate(const std::vector<int64_t>& centre, const std::vector<int64_t>& tap) const {
    int64_t offset = 0;
    bool inside = true;
    for (size_t axis = 0; axis < tap.size(); ++axis) {
      const int64_t reach = tap[axis] * sliding.dilations[axis] - sliding.pads_begin[axis].fixed();
      int64_t index = centre[axis] * sliding.strides[axis] + reach;
      if (transposed) {
        if ((centre[axis] - reach) % sliding.strides[axis] != 0) return kNowhere;
        index = (centre[axis] - reach) / sliding.strides[axis];
      } else if (index >= input[axis] + sliding.pads_end[axis].fixed()) {
        return kNowhere;
      }
      inside = inside && index >= 0 && index < input[axis];
      if (inside) offset = offset * input[axis] + index;
    }
    return inside ? offset : kPadding;
  }
};

Shape spatial(const Shape& shape) { return {shape.begin() + 2, shape.end()}; }

/// `filters` is [M, C / groups, window...]. Sums of int16 products are exact in float64.
Tensor convolve(const Tensor& data, const Tensor& filters, const ops::Sliding& sliding, int64_t groups,
                bool transposed, const TensorType& result) {
  const Taps taps = {sliding, spatial(data.shape()), spatial(filters.shape()), spatial(result.shape),
                     transposed};
  const Tensor input = data.cast(DType::Float64);
  const Tensor weights = filters.cast(DType::Float64);
  Tensor output({DType::Float64, result.shape});
  const int64_t plane = element_count(taps.input);
  const int64_t positions = element_count(taps.output);
  const int64_t channels = filters.shape()[1];
  const int64_t rows = filters.shape()[0] / groups;
  const int64_t depth = channels * element_count(taps.window);
  const double* const all_inputs = input.values<double>().data();
  const double* const all_weights = weights.values<double>().data();
  double* const all_outputs = output.values<double>().data();

  parallel_for(result.shape[0] * panels_in(positions), [&](int64_t task) {
    const int64_t batch = task / panels_in(positions);
    const int64_t first = task % panels_in(positions) * kPanel;
    std::vector<std::vector<int64_t>> offsets(std::min(kPanel, positions - first));
    for (size_t column = 0; column < offsets.size(); ++column) offsets[column] = taps.at(first + column);
    std::vector<double> panel(depth * kPanel);
    for (int64_t group = 0; group < groups; ++group) {
      double* row = panel.data();
      for (int64_t channel = 0; channel < channels; ++channel) {
        const double* source = all_inputs + ((batch * groups + group) * channels + channel) * plane;
        for (size_t tap = 0; tap < offsets[0].size(); ++tap, row += kPanel) {
          for (size_t column = 0; column < offsets.size(); ++column)
            row[column] = offsets[column][tap] < 0 ? 0 : source[offsets[column][tap]];
        }
      }
      multiply(all_weights + group * rows * depth, rows, panel, std::ssize(offsets),
               all_outputs + (batch * groups + group) * rows * positions + first, positions);
    }
  });
  return (is_float(result.dtype) ? output : output.cast(DType::Int64)).cast(result.dtype);
}

/// The rhs is read as `Stored`, so that large weights need no widened copy.
template <typename T, typename Stored = T>
Tensor multiply_batches(const Tensor& a, const Tensor& b, const TensorType& result) {
  const size_t batch_axes = result.shape.size() - 2;
  const int64_t rows = result.shape[batch_axes];
  const int64_t columns = result.shape.back();
  const int64_t depth = a.shape().back();
  const Tensor left = a.cast(dtype_of<T>());
  const Tensor right = b.cast(dtype_of<Stored>());
  Tensor output({dtype_of<T>(), result.shape});
  // Which of an operand's matrices a batch index stands for.
  const auto matrix_of = [&](const Shape& shape, int64_t batch) {
    int64_t matrix = 0;
    int64_t stride = 1;
    for (size_t axis = batch_axes; axis-- > 0; batch /= result.shape[axis], stride *= shape[axis])
      matrix += batch % result.shape[axis] % shape[axis] * stride;
    return matrix;
  };
  parallel_for(extent_of(result.shape, 0, batch_axes) * panels_in(columns), [&](int64_t task) {
    const int64_t batch = task / panels_in(columns);
    const int64_t first = task % panels_in(columns) * kPanel;
    const int64_t width = std::min(kPanel, columns - first);
    const Stored* source = right.values<Stored>().data() + matrix_of(b.shape(), batch) * depth * columns;
    std::vector<T> panel(depth * kPanel);
    for (int64_t k = 0; k < depth; ++k) std::copy_n(source + k * columns + first, width, &panel[k * kPanel]);
    multiply(left.values<T>().data() + matrix_of(a.shape(), batch) * rows * depth, rows, panel, width,
             output.values<T>().data() + batch * rows * columns + first, columns);
  });
  return output.cast(result.dtype);
}

template <typename T>
T pool_window(ops::PoolKind kind, const T* plane, const std::vector<int64_t>& offsets, T lowest) {
  T value = kind == ops::PoolKind::Max ? lowest : 0;
  int64_t count = 0;
  for (const int64_t offset : offsets) {
    if (offset >= 0)
      value = kind == ops::PoolKind::Max ? greater(value, plane[offset]) : value + plane[offset];
    if (offset >= (kind == ops::PoolKind::AverageWithPadding ? Taps::kPadding : 0)) ++count;
  }
  return kind == ops::PoolKind::Max || count == 0 ? value : value / count;
}

}  // namespace

Tensor run(const ops::Conv& op, Inputs in, const TensorType& result) {
  return convolve(in[0], in[1], op.sliding, op.groups, false, result);
}

Tensor run(const ops::ConvTranspose& op, Inputs in, const TensorType& result) {
  Shape shape = in[1].shape();
  const int64_t channels = shape[0] / op.groups;
  const Tensor grouped = in[1].reshaped({op.groups, channels, shape[1], extent_of(shape, 2, shape.size())});
  shape[0] = result.shape[1];
  shape[1] = channels;
  return convolve(in[0], transposed(grouped, {0, 2, 1, 3}).reshaped(shape), op.sliding, op.groups, true,
                  result);
}

Tensor run(const ops::MatMul&, Inputs in, const TensorType& result) {
  if (result.dtype == DType::Float32) return multiply_batches<double, float>(in[0], in[1], result);
  return is_float(result.dtype) ? multiply_batches<double>(in[0], in[1], result)
                                : multiply_batches<uint64_t>(in[0], in[1], result);
}

Tensor run(const ops::Pool& op, Inputs in, const TensorType& result) {
  const Taps taps = {op.sliding, spatial(in[0].shape()), op.window, spatial(result.shape)};
  const int64_t plane = element_count(taps.input);
  const int64_t positions = element_count(taps.output);
  return widened(result.dtype, [&]<typename T>(T) {
    const Tensor input = in[0].cast(dtype_of<T>());
    Tensor output({dtype_of<T>(), result.shape});
    const T lowest = extreme_value(result.dtype, false).cast(dtype_of<T>()).template values<T>()[0];
    const T* const source = input.values<T>().data();
    T* const target = output.values<T>().data();
    parallel_for(panels_in(positions), [&](int64_t task) {
      for (int64_t position = task * kPanel; position < std::min(positions, (task + 1) * kPanel);
           ++position) {
        const std::vector<int64_t> offsets = taps.at(position);
        for (int64_t channel = 0; channel < result.shape[0] * result.shape[1]; ++channel)
          target[channel * positions + position] =
              pool_window(op.kind, source + channel * plane, offsets, lowest);
      }
    });
    return output.cast(result.dtype);
  });
}

}  // namespace tilewright::reference
