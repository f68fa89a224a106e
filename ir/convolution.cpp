#include "ir/convolution.hpp"

#include <algorithm>

#include "ir/elementwise.hpp"

namespace tilewright::ir {
namespace {

/// One spatial axis. Point q of the grid sums, over each tap t, input[origin + q * stride + t * dilation].
///
/// A transposed convolution of stride s is s ordinary ones, its phases: phase p takes every s-th weight and
/// gives output[first_output + q * s + p]. That multiplies none of the zeros that upsampling would insert.
struct Axis {
  int64_t input = 1, output = 1, window = 1;
  int64_t grid = 1, taps = 1, origin = 0, stride = 1, dilation = 1;
  bool transposed = false;
  int64_t phases = 1, first_output = 0, weight_dilation = 1;

  int64_t reach() const { return (grid - 1) * stride + (taps - 1) * dilation + 1; }
  bool reads_padding() const { return origin < 0 || origin + reach() > input; }

  /// The position in the dilated window.
  template <typename Index>
  Index dilated_position(const Index& phase, const Index& tap) const {
    return transposed ? phase + (static_cast<int>(taps) - 1 - tap) * static_cast<int>(phases) : tap;
  }
};

int64_t floor_div(int64_t value, int64_t divisor) {
  return (value >= 0 ? value : value - divisor + 1) / divisor;
}

std::vector<Axis> spatial_axes(const Graph& graph, const Node& node, const ops::Sliding& sliding,
                               bool transposed) {
  std::vector<Axis> axes;
  for (size_t index = 0; index < sliding.strides.size(); ++index) {
    Axis axis{graph.type(node.inputs[0]).shape[index + 2], graph.type(node.outputs[0]).shape[index + 2],
              graph.type(node.inputs[1]).shape[index + 2]};
    const int64_t pad = sliding.pads_begin[index];
    if (transposed) {
      axis.transposed = true;
      axis.phases = sliding.strides[index];
      axis.weight_dilation = sliding.dilations[index];
      axis.taps = ceil_div((axis.window - 1) * axis.weight_dilation + 1, axis.phases);
      const int64_t first = floor_div(pad, axis.phases);
      axis.grid = floor_div(axis.output - 1 + pad, axis.phases) - first + 1;
      axis.origin = first - (axis.taps - 1);
      axis.first_output = first * axis.phases - pad;
    } else {
      axis.grid = axis.output;
      axis.taps = axis.window;
      axis.origin = -pad;
      axis.stride = sliding.strides[index];
      axis.dilation = sliding.dilations[index];
    }
    axes.push_back(axis);
  }
  return axes;
}

class Convolution {
 public:
  Convolution(Operands& operands, const Node& node)
      : operands_(&operands), input_(node.inputs[0]), weights_(node.inputs[1]) {
    const Graph& graph = operands.graph();
    const auto* forward = std::get_if<ops::Conv>(&node.op);
    transposed_ = forward == nullptr;
    const int64_t groups = forward ? forward->groups : std::get<ops::ConvTranspose>(node.op).groups;
    axes_ = spatial_axes(
        graph, node, forward ? forward->sliding : std::get<ops::ConvTranspose>(node.op).sliding, transposed_);
    depth_ = graph.type(input_).shape[1] / groups;
    columns_ = graph.type(node.outputs[0]).shape[1] / groups;
    batch_shape_ = {groups};
    row_shape_ = {graph.type(input_).shape[0]};
    for (const Axis& axis : axes_) {
      batch_shape_.push_back(axis.phases);
      row_shape_.push_back(axis.grid);
      tap_shape_.push_back(axis.taps);
    }
  }

  Contraction contraction() const {
    const auto count = [](const Shape& shape) { return static_cast<int>(element_count(shape)); };
    Contraction result{count(batch_shape_), count(row_shape_),        static_cast<int>(columns_),
                       count(tap_shape_),   static_cast<int>(depth_), static_cast<int>(tap_shape_.back())};
    const Layout layout = operands_->layout_of(input_);
    result.lhs_is_packed = layout.strides[1] == 1;
    result.lhs = std::bind_front(&Convolution::lhs, *this);
    result.rhs = std::bind_front(&Convolution::rhs, *this);
    result.finish = std::bind_front(&Convolution::finish, *this);
    if (const auto& constant = operands_->graph().value(weights_).constant) {
      result.weights = std::bind_front(&Convolution::weight_matrix, *this, *constant);
    }
    result.lhs_is_costly = !operands_->is_input(input_) || layout.storage == DType::Float16 ||
                           std::ranges::any_of(axes_, &Axis::reads_padding);
    result.stage_lhs = std::bind_front(&Convolution::stage_lhs, *this);
    return result;
  }

 private:
  /// Input coordinates, with the spatial ones counted from each axis's origin.
  Coordinates window_point(const Expr& batch, const Expr& row, const Expr& tap, const Expr& k) const {
    const Coordinates point = unflatten(row, row_shape_);
    const Coordinates offset = unflatten(tap, tap_shape_);
    Coordinates at = {point[0], flatten({unflatten(batch, batch_shape_)[0], k}, {depth_, 1})};
    for (size_t index = 0; index < axes_.size(); ++index) {
      const Axis& axis = axes_[index];
      const Expr start = affine(point[index + 1], axis.stride);
      at.push_back(axis.taps == 1 ? start : start + affine(offset[index], axis.dilation));
    }
    return at;
  }

  Expr lhs(const Expr& batch, const Expr& row, const Expr& tap, const Expr& k) const {
    Coordinates at = window_point(batch, row, tap, k);
    Expr inside;
    for (size_t index = 0; index < axes_.size(); ++index) {
      Expr& position = at[index + 2];
      position = affine(position, 1, axes_[index].origin);
      if (!axes_[index].reads_padding()) continue;
      const Expr test = position >= 0 && position < static_cast<int>(axes_[index].input);
      inside = inside.defined() ? inside && test : test;
    }
    return inside.defined() ? operands_->at_or_zero(input_, at, inside) : operands_->at(input_, at);
  }

  std::pair<Map, Contraction::Factor> stage_lhs(bool packed) const {
    std::vector<int64_t> origin = {0, 0};
    Shape shape = {row_shape_[0], depth_ * batch_shape_[0]};
    for (const Axis& axis : axes_) {
      origin.push_back(axis.origin);
      shape.push_back(axis.reach());
    }
    const auto [copy, staged] =
        stage_padded(*operands_, input_, origin, shape, packed ? std::optional(1) : std::nullopt);
    return {copy, [self = *this, staged = staged](const Expr& batch, const Expr& row, const Expr& tap,
                                                  const Expr& k) {
              return staged(self.window_point(batch, row, tap, k));
            }};
  }

  Expr rhs(const Expr& batch, const Expr& column, const Expr& tap, const Expr& k) const {
    const Coordinates phase = unflatten(batch, batch_shape_);
    const Coordinates offset = unflatten(tap, tap_shape_);
    Coordinates at = transposed_ ? Coordinates{affine(phase[0], depth_) + k, column}
                                 : Coordinates{affine(phase[0], columns_) + column, k};
    Expr exists = Halide::cast<bool>(true);
    for (size_t index = 0; index < axes_.size(); ++index) {
      const int dilation = static_cast<int>(axes_[index].weight_dilation);
      const int window = static_cast<int>(axes_[index].window);
      const Expr position = axes_[index].dilated_position(phase[index + 1], offset[index]);
      exists = exists && position % dilation == 0 && position / dilation < window;
      at.push_back(Halide::min(position / dilation, window - 1));
    }
    const Expr value = operands_->at(weights_, at);
    return Halide::select(exists, value, literal(value.type(), 0));
  }

  WeightMatrix weight_matrix(const Tensor& values) const {
    const std::vector<int64_t> strides = dense_strides(values.shape());
    const std::vector<int64_t> batch_strides = dense_strides(batch_shape_);
    const std::vector<int64_t> tap_strides = dense_strides(tap_shape_);
    WeightMatrix matrix{values, {}, strides[transposed_ ? 0 : 1], strides[transposed_ ? 1 : 0]};
    for (int64_t batch = 0; batch < element_count(batch_shape_); ++batch) {
      for (int64_t tap = 0; tap < element_count(tap_shape_); ++tap) {
        int64_t start = batch / batch_strides[0] * (values.size() / batch_shape_[0]);
        for (size_t index = 0; index < axes_.size() && start >= 0; ++index) {
          const Axis& axis = axes_[index];
          const int64_t position = axis.dilated_position(batch / batch_strides[index + 1] % axis.phases,
                                                         tap / tap_strides[index] % axis.taps);
          const bool exists =
              position % axis.weight_dilation == 0 && position / axis.weight_dilation < axis.window;
          start = exists ? start + position / axis.weight_dilation * strides[index + 2] : -1;
        }
        matrix.starts.push_back(start);
      }
    }
    return matrix;
  }

  Store finish(const Expr& sum, const Expr& batch, const Expr& row, const Expr& column) const {
    const Coordinates phase = unflatten(batch, batch_shape_);
    const Coordinates point = unflatten(row, row_shape_);
    Coordinates at = {point[0], flatten({phase[0], column}, {columns_, 1})};
    std::vector<Expr> guards;
    for (size_t index = 0; index < axes_.size(); ++index) {
      const Axis& axis = axes_[index];
      const Expr first = affine(point[index + 1], axis.phases, axis.first_output);
      at.push_back(axis.phases == 1 ? first : first + phase[index + 1]);
      if (axis.grid * axis.phases != axis.output)
        guards.push_back(at.back() >= 0 && at.back() < static_cast<int>(axis.output));
    }
    Store store = operands_->finish(at, sum);
    store.guards = std::move(guards);
    return store;
  }

  Operands* operands_;
  ValueId input_, weights_;
  bool transposed_ = false;
  std::vector<Axis> axes_;
  int64_t depth_ = 1, columns_ = 1;
  /// (group, phases...), (image, grid...) and (taps...).
  Shape batch_shape_, row_shape_, tap_shape_;
};

}  // namespace

Contraction convolution(Operands& operands, const Node& node) {
  return Convolution(operands, node).contraction();
}

std::pair<Map, Element> stage_padded(Operands& operands, ValueId value, const std::vector<int64_t>& origin,
                                     const Shape& shape, std::optional<int> innermost) {
  const TensorType& type = operands.graph().type(value);
  std::vector<int> order = memory_order(type.shape, operands.layout_of(value).strides);
  if (innermost) std::ranges::stable_partition(order, [&](int axis) { return axis != *innermost; });
  Layout layout{std::vector<int64_t>(shape.size())};
  int64_t elements = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    layout.strides[*axis] = shape[*axis] == 1 ? 0 : elements;
    elements *= shape[*axis];
  }
  const int scratch =
      operands.add_scratch(type.dtype == DType::Float16 ? DType::Float32 : type.dtype, elements + 1);
  const auto copy = [=, &operands](const Coordinates& at) {
    Coordinates source = at;
    Expr inside = Halide::cast<bool>(true);
    for (size_t axis = 0; axis < at.size(); ++axis) {
      source[axis] = affine(at[axis], 1, origin[axis]);
      if (origin[axis] >= 0 && origin[axis] + shape[axis] <= type.shape[axis]) continue;
      const int size = static_cast<int>(type.shape[axis]);
      inside = inside && source[axis] >= 0 && source[axis] < size;
      source[axis] = Halide::clamp(source[axis], 0, size - 1);
    }
    const Expr element = operands.at(value, source);
    return operands.store(scratch, flatten(at, layout.strides),
                          Halide::select(inside, element, literal(element.type(), 0)));
  };
  const Layout unjoined{std::vector<int64_t>(shape.size(), 1)};
  return {map_over(shape, {layout, unjoined}, copy), [=, &operands](const Coordinates& at) {
            return operands.load(scratch, flatten(at, layout.strides));
          }};
}

}  // namespace tilewright::ir
