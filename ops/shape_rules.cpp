#include "ops/shape_rules.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"
#include "ops/graph.hpp"
#include "ops/limits.hpp"
#include "ops/te/operator.hpp"

namespace tilewright {
namespace {

using Types = std::vector<TensorType>;
using Integers = std::vector<int64_t>;

bool may_equal(int64_t a, int64_t b) { return a == b || a == kDynamic || b == kDynamic; }

bool may_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](int64_t x, int64_t y) { return may_equal(x, y); });
}

void expect_range(std::string_view what, int64_t value, int64_t lowest) {
  if (value < lowest || value > kMaxTensorElements)
    throw InputError("{} must be from {} to {}, not {}", what, lowest, kMaxTensorElements, value);
}

void expect_list(std::string_view what, const Integers& values, size_t count, int64_t lowest) {
  if (values.size() != count) throw InputError("expected {} {}, got {}", count, what, values.size());
  for (const int64_t value : values) expect_range(what, value, lowest);
}

void expect_float(const TensorType& type) {
  if (!is_float(type.dtype)) throw InputError("expected floats, got {}", to_string(type));
}

void expect_number(const TensorType& type) {
  if (type.dtype == DType::Bool) throw InputError("expected numbers, got {}", to_string(type));
}

void expect_not_float(const TensorType& type) {
  if (is_float(type.dtype)) throw InputError("expected integers or bools, got {}", to_string(type));
}

void expect_indices(const TensorType& type) {
  if (type.dtype != DType::Int32 && type.dtype != DType::Int64)
    throw InputError("indices must be int32 or int64, not {}", to_string(type));
}

void expect_same_dtype(const TensorType& a, const TensorType& b) {
  if (a.dtype != b.dtype) throw InputError("{} and {} must have one dtype", to_string(a), to_string(b));
}

void expect_type(const TensorType& type, const TensorType& expected) {
  if (type.dtype != expected.dtype || !may_equal(type.shape, expected.shape))
    throw InputError("expected {}, got {}", to_string(expected), to_string(type));
}

void expect_rank_from(const TensorType& type, int rank) {
  if (type.rank() < rank) throw InputError("expected at least {} axes, got {}", rank, to_string(type));
}

void expect_axis(int64_t axis, const TensorType& type) {
  if (axis < 0 || axis >= type.rank()) throw InputError("{} has no axis {}", to_string(type), axis);
}

void expect_axes(const Integers& axes, const TensorType& type) {
  for (size_t index = 0; index < axes.size(); ++index) {
    expect_axis(axes[index], type);
    if (index > 0 && axes[index] <= axes[index - 1])
      throw InputError("axis {} is repeated or out of order", axes[index]);
  }
}

void expect_sliding(const ops::Sliding& sliding, size_t axes, int64_t lowest_pad) {
  expect_list("strides", sliding.strides, axes, 1);
  expect_list("dilations", sliding.dilations, axes, 1);
  expect_list("pads", sliding.pads_begin, axes, lowest_pad);
  expect_list("pads", sliding.pads_end, axes, lowest_pad);
}

/// How many windows fit along one spatial axis.
int64_t window_count(const ops::Sliding& sliding, size_t axis, int64_t extent, int64_t window,
                     int64_t overhang) {
  if (extent == kDynamic) return kDynamic;
  const int64_t room = extent + sliding.pads_begin[axis] + sliding.pads_end[axis] + overhang;
  const int64_t reach = (window - 1) * sliding.dilations[axis] + 1;
  if (reach > room) throw InputError("a window of {} does not fit in a padded extent of {}", reach, room);
  return (room - reach) / sliding.strides[axis] + 1;
}

TensorType with_extent(TensorType type, int64_t axis, int64_t extent) {
  expect_axis(axis, type);
  type.shape[axis] = extent;
  return type;
}

Shape joined(const Shape& a, size_t a_end, const Shape& b, size_t b_begin) {
  Shape shape(a.begin(), a.begin() + a_end);
  shape.insert(shape.end(), b.begin() + b_begin, b.end());
  return shape;
}

DType product_dtype(DType dtype) { return dtype == DType::Int16 ? DType::Int32 : dtype; }

void expect_arguments(const std::shared_ptr<const Graph>& graph, std::span<const TensorType> arguments) {
  if (!graph || graph->inputs().size() != arguments.size())
    throw InputError("the subgraph does not take {} inputs", arguments.size());
  for (size_t index = 0; index < arguments.size(); ++index)
    expect_type(arguments[index], graph->type(graph->inputs()[index].value));
}

Types output_types(const Graph& graph) {
  Types types;
  for (const Port& port : graph.outputs()) types.push_back(graph.type(port.value));
  return types;
}

class Rules {
 public:
  explicit Rules(std::span<const TensorType> inputs) : in_(inputs) {}

  Types operator()(const ops::Unary& op) const {
    using enum ops::UnaryKind;
    expect_count(1);
    if (op.kind == Not) {
      expect_not_float(in_[0]);
    } else if (op.kind == Neg || op.kind == Abs || op.kind == Sign) {
      expect_number(in_[0]);
    } else {
      expect_float(in_[0]);
    }
    return {{op.kind == IsNan || op.kind == IsInf ? DType::Bool : in_[0].dtype, in_[0].shape}};
  }

  Types operator()(const ops::Binary& op) const {
    using enum ops::BinaryKind;
    expect_count(2);
    expect_same_dtype(in_[0], in_[1]);
    if (op.kind == Pow) expect_float(in_[0]);
    if (op.kind <= Fmod || op.kind == ShiftLeft || op.kind == ShiftRight) expect_number(in_[0]);
    if (op.kind >= And && op.kind <= ShiftRight) expect_not_float(in_[0]);
    return {{op.kind >= Equal ? DType::Bool : in_[0].dtype, broadcast_shapes(in_[0].shape, in_[1].shape)}};
  }

  Types operator()(const ops::Select&) const {
    expect_count(3);
    expect_type(in_[0], {DType::Bool, in_[0].shape});
    expect_same_dtype(in_[1], in_[2]);
    return {{in_[1].dtype, broadcast_shapes(in_[0].shape, broadcast_shapes(in_[1].shape, in_[2].shape))}};
  }

  Types operator()(const ops::Cast& op) const {
    expect_count(1);
    return {{op.to, in_[0].shape}};
  }

  Types operator()(const ops::Conv& op) const {
    expect_convolution(op.sliding, op.groups, 0);
    const Shape& input = in_[0].shape;
    const Shape& weights = in_[1].shape;
    if (weights[0] % op.groups != 0)
      throw InputError("{} output channels do not divide into {} groups", weights[0], op.groups);
    expect_channels(weights[1] * op.groups);
    Shape shape = {input[0], weights[0]};
    for (size_t axis = 2; axis < input.size(); ++axis)
      shape.push_back(window_count(op.sliding, axis - 2, input[axis], weights[axis], 0));
    return {{product_dtype(in_[0].dtype), shape}};
  }

  Types operator()(const ops::ConvTranspose& op) const {
    expect_convolution(op.sliding, op.groups, -kMaxTensorElements);
    const Shape& input = in_[0].shape;
    const Shape& weights = in_[1].shape;
    expect_channels(weights[0]);
    Shape shape = {input[0], weights[1] * op.groups};
    for (size_t axis = 0; axis + 2 < input.size(); ++axis) {
      const int64_t full = (input[axis + 2] - 1) * op.sliding.strides[axis] +
                           (weights[axis + 2] - 1) * op.sliding.dilations[axis] + 1;
      const int64_t extent = full - op.sliding.pads_begin[axis] - op.sliding.pads_end[axis];
      if (input[axis + 2] != kDynamic && extent < 1)
        throw InputError("the pads leave nothing of an extent of {}", full);
      shape.push_back(input[axis + 2] == kDynamic ? kDynamic : extent);
    }
    return {{product_dtype(in_[0].dtype), shape}};
  }

  Types operator()(const ops::MatMul&) const {
    expect_count(2);
    expect_same_dtype(in_[0], in_[1]);
    expect_number(in_[0]);
    const Shape& a = in_[0].shape;
    const Shape& b = in_[1].shape;
    if (a.size() < 2 || a.size() != b.size() || !may_equal(a.back(), b[b.size() - 2]))
      throw InputError("cannot multiply {} by {}", to_string(a), to_string(b));
    Shape shape = broadcast_shapes(Shape(a.begin(), a.end() - 2), Shape(b.begin(), b.end() - 2));
    shape.insert(shape.end(), {a[a.size() - 2], b.back()});
    return {{product_dtype(in_[0].dtype), shape}};
  }

  Types operator()(const ops::Pool& op) const {
    expect_count(1);
    expect_rank_from(in_[0], 3);
    op.kind == ops::PoolKind::Max ? expect_number(in_[0]) : expect_float(in_[0]);
    const size_t axes = in_[0].shape.size() - 2;
    expect_list("window extents", op.window, axes, 1);
    check_limits(op.window);
    expect_sliding(op.sliding, axes, 0);
    expect_list("overhangs", op.overhang, axes, 0);
    TensorType type = in_[0];
    for (size_t axis = 0; axis < axes; ++axis) {
      int64_t& extent = type.shape[axis + 2];
      extent = window_count(op.sliding, axis, extent, op.window[axis], op.overhang[axis]);
    }
    return {type};
  }

  Types operator()(const ops::Reduce& op) const {
    expect_count(1);
    expect_axes(op.axes, in_[0]);
    if (op.kind == ops::ReduceKind::Mean) expect_float(in_[0]);
    if (op.kind == ops::ReduceKind::Sum || op.kind == ops::ReduceKind::Product) expect_number(in_[0]);
    TensorType type = in_[0];
    for (const int64_t axis : op.axes) type.shape[axis] = 1;
    return {type};
  }

  Types operator()(const ops::ArgReduce& op) const {
    expect_count(1);
    const Shape shape = with_extent(in_[0], op.axis, 1).shape;
    if (in_[0].shape[op.axis] == 0) throw InputError("axis {} of {} is empty", op.axis, to_string(in_[0]));
    return {{DType::Int64, shape}};
  }

  Types operator()(const ops::Softmax& op) const {
    expect_count(1);
    expect_float(in_[0]);
    expect_axis(op.axis, in_[0]);
    return {in_[0]};
  }

  Types operator()(const ops::Normalize& op) const {
    expect_count(1);
    expect_float(in_[0]);
    expect_axes(op.axes, in_[0]);
    if (!(op.epsilon >= 0 && op.epsilon < 1e38)) throw InputError("epsilon cannot be {}", op.epsilon);
    return {in_[0]};
  }

  Types operator()(const ops::Resample& op) const {
    expect_count(3);
    expect_float(in_[0]);
    expect_type(in_[1], {DType::Int32, {kDynamic, kDynamic}});
    expect_type(in_[2], {in_[0].dtype, in_[1].shape});
    return {with_extent(in_[0], op.axis, in_[1].shape[0])};
  }

  Types operator()(const ops::Pad& op) const {
    expect_count(2);
    expect_type(in_[1], {in_[0].dtype, {}});
    TensorType type = in_[0];
    expect_list("pads", op.begin, type.shape.size(), 0);
    expect_list("pads", op.end, type.shape.size(), 0);
    for (int axis = 0; axis < type.rank(); ++axis) {
      const int64_t added = op.begin[axis] + op.end[axis];
      if (type.shape[axis] == 0 && added > 0 && op.mode != ops::PadMode::Constant)
        throw InputError("the empty axis {} can only be padded with a constant", axis);
      if (type.shape[axis] != kDynamic) type.shape[axis] += added;
    }
    return {type};
  }

  Types operator()(const ops::Slice& op) const {
    expect_count(1);
    const Shape& input = in_[0].shape;
    expect_list("starts", op.starts, input.size(), 0);
    expect_list("steps", op.steps, input.size(), -kMaxTensorElements);
    expect_list("extents", op.shape, input.size(), kDynamic);
    Shape shape = op.shape;
    for (size_t axis = 0; axis < input.size(); ++axis) {
      const int64_t start = op.starts[axis];
      if (op.steps[axis] == 0) throw InputError("a step cannot be 0");
      if (shape[axis] == kDynamic) {
        if (start != 0 || op.steps[axis] != 1) throw InputError("axis {} needs an extent", axis);
        shape[axis] = input[axis];
      } else if (shape[axis] > 0) {
        const int64_t last = start + (shape[axis] - 1) * op.steps[axis];
        if (last < 0 || (input[axis] != kDynamic && std::max(start, last) >= input[axis]))
          throw InputError("elements {} to {} are not in axis {} of {}", start, last, axis, to_string(input));
      }
    }
    return {{in_[0].dtype, shape}};
  }

  Types operator()(const ops::Concat& op) const {
    if (in_.empty()) throw InputError("there is nothing to concatenate");
    TensorType type = with_extent(in_[0], op.axis, 0);
    for (const TensorType& part : in_) {
      expect_same_dtype(in_[0], part);
      if (!may_equal(with_extent(type, op.axis, kDynamic).shape, part.shape))
        throw InputError("cannot join {} and {} along axis {}", to_string(in_[0]), to_string(part), op.axis);
      for (int axis = 0; axis < type.rank(); ++axis) {
        int64_t& extent = type.shape[axis];
        const int64_t other = part.shape[axis];
        if (axis != op.axis) {
          extent = std::max(extent, other);
        } else {
          extent = extent == kDynamic || other == kDynamic ? kDynamic : extent + other;
        }
      }
    }
    return {type};
  }

  Types operator()(const ops::Transpose& op) const {
    expect_count(1);
    Integers axes(in_[0].shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    if (!std::ranges::is_permutation(axes, op.permutation))
      throw InputError("the permutation does not name each axis of {} once", to_string(in_[0]));
    Shape shape;
    for (const int64_t axis : op.permutation) shape.push_back(in_[0].shape[axis]);
    return {{in_[0].dtype, shape}};
  }

  Types operator()(const ops::Reshape& op) const {
    expect_count(1);
    check_limits(op.shape);
    if (std::ranges::count(op.shape, kDynamic) > 1)
      throw InputError("the shape {} leaves more than one extent open", to_string(op.shape));
    Shape shape = op.shape;
    if (!is_static(in_[0].shape)) return {{in_[0].dtype, shape}};
    const int64_t count = element_count(in_[0].shape);
    if (const auto open = std::ranges::find(shape, kDynamic); open != shape.end()) {
      *open = 1;
      *open = count / std::max<int64_t>(element_count(shape), 1);
    }
    if (element_count(shape) != count)
      throw InputError("cannot reshape {} to {}", to_string(in_[0].shape), to_string(op.shape));
    return {{in_[0].dtype, shape}};
  }

  Types operator()(const ops::Broadcast& op) const {
    expect_count(1);
    if (!is_static(op.shape) || !may_equal(broadcast_shapes(in_[0].shape, op.shape), op.shape))
      throw InputError("cannot broadcast {} to {}", to_string(in_[0].shape), to_string(op.shape));
    return {{in_[0].dtype, op.shape}};
  }

  Types operator()(const ops::Gather& op) const {
    expect_count(2);
    expect_indices(in_[1]);
    expect_axis(op.axis, in_[0]);
    const Shape front = joined(in_[0].shape, op.axis, in_[1].shape, 0);
    return {{in_[0].dtype, joined(front, front.size(), in_[0].shape, op.axis + 1)}};
  }

  Types operator()(const ops::GatherElements& op) const {
    expect_count(2);
    expect_element_indices(op.axis);
    return {{in_[0].dtype, in_[1].shape}};
  }

  Types operator()(const ops::GatherND& op) const {
    expect_count(2);
    return {indexed_slices(op.batch_axes)};
  }

  Types operator()(const ops::ScatterElements& op) const {
    expect_count(3);
    expect_element_indices(op.axis);
    expect_type(in_[2], {in_[0].dtype, in_[1].shape});
    return {in_[0]};
  }

  Types operator()(const ops::ScatterND&) const {
    expect_count(3);
    expect_type(in_[2], indexed_slices(0));
    return {in_[0]};
  }

  Types operator()(const ops::Cumulate& op) const {
    expect_count(1);
    expect_number(in_[0]);
    expect_axis(op.axis, in_[0]);
    return {in_[0]};
  }

  Types operator()(const ops::TopK& op) const {
    expect_count(op.count == kDynamic ? 2 : 1);
    if (op.count == kDynamic) expect_type(in_[1], {DType::Int64, {}});
    const TensorType type = with_extent(in_[0], op.axis, op.count);
    if (in_[0].shape[op.axis] != kDynamic && op.count > in_[0].shape[op.axis])
      throw InputError("cannot take {} of {} elements", op.count, in_[0].shape[op.axis]);
    return {type, {DType::Int64, type.shape}};
  }

  Types operator()(const ops::NonMaxSuppression& op) const {
    expect_count(5);
    expect_range("the number of candidates", op.candidates, 0);
    expect_float(in_[0]);
    const DType dtype = in_[0].dtype;
    expect_type(in_[0], {dtype, {kDynamic, kDynamic, 4}});
    expect_type(in_[1], {dtype, {in_[0].shape[0], kDynamic, in_[0].shape[1]}});
    expect_type(in_[2], {DType::Int64, {}});
    expect_type(in_[3], {dtype, {}});
    expect_type(in_[4], {dtype, {}});
    return {{DType::Int64, {kDynamic, 3}}};
  }

  Types operator()(const ops::NonZero&) const {
    expect_count(1);
    return {{DType::Int64, {in_[0].rank(), kDynamic}}};
  }

  Types operator()(const ops::ShapeOf&) const {
    expect_count(1);
    return {{DType::Int64, {in_[0].rank()}}};
  }

  Types operator()(const ops::Range&) const {
    expect_count(3);
    expect_number(in_[0]);
    for (const TensorType& type : in_) expect_type(type, {in_[0].dtype, {}});
    return {{in_[0].dtype, {kDynamic}}};
  }

  Types operator()(const ops::DynamicReshape& op) const {
    expect_count(2);
    expect_type(in_[1], {DType::Int64, {std::ssize(op.shape)}});
    return {{in_[0].dtype, op.shape}};
  }

  Types operator()(const ops::DynamicBroadcast& op) const {
    expect_count(2);
    expect_type(in_[1], {DType::Int64, {kDynamic}});
    return {{in_[0].dtype, op.shape}};
  }

  Types operator()(const ops::DynamicSlice& op) const {
    expect_count(4);
    for (const TensorType& bound : in_.subspan(1)) expect_type(bound, {DType::Int64, {}});
    return {with_extent(in_[0], op.axis, kDynamic)};
  }

  Types operator()(const ops::If& op) const {
    if (in_.empty()) throw InputError("the condition is missing");
    expect_type(in_[0], {DType::Bool, {}});
    expect_arguments(op.then_branch, in_.subspan(1));
    expect_arguments(op.else_branch, in_.subspan(1));
    Types types = output_types(*op.then_branch);
    const Types others = output_types(*op.else_branch);
    if (types.size() != others.size())
      throw InputError("one branch has {} outputs and the other {}", types.size(), others.size());
    std::ranges::transform(types, others, types.begin(), common_type);
    return types;
  }

  Types operator()(const ops::Loop& op) const {
    if (op.carried < 0 || op.carried > std::ssize(in_) - 2)
      throw InputError("{} inputs cannot hold {} carried values", in_.size(), op.carried);
    expect_type(in_[0], {DType::Int64, {}});
    expect_type(in_[1], {DType::Bool, {}});
    Types arguments(in_.begin() + 1, in_.end());
    arguments[0] = in_[0];
    expect_arguments(op.body, arguments);
    Types types = output_types(*op.body);
    if (std::ssize(types) <= op.carried) throw InputError("the body has only {} outputs", types.size());
    expect_type(types[0], in_[1]);
    types.erase(types.begin());
    for (int index = 0; index < std::ssize(types); ++index) {
      if (index < op.carried) {
        types[index] = common_type(types[index], op.body->type(op.body->inputs()[index + 1].value));
      } else {
        types[index].shape.insert(types[index].shape.begin(), kDynamic);
      }
    }
    return types;
  }

  Types operator()(const ops::Custom& op) const {
    if (!op.definition) throw InputError("it has no definition");
    return {op.definition->result_for(in_)};
  }

 private:
  void expect_count(size_t count) const {
    if (in_.size() != count) throw InputError("expected {} inputs, got {}", count, in_.size());
  }

  void expect_convolution(const ops::Sliding& sliding, int64_t groups, int64_t lowest_pad) const {
    expect_count(2);
    expect_same_dtype(in_[0], in_[1]);
    if (in_[0].dtype != DType::Int16) expect_float(in_[0]);
    expect_rank_from(in_[0], 3);
    if (in_[1].rank() != in_[0].rank() || std::ranges::min(in_[1].shape) < 1)
      throw InputError("the weights {} do not suit the input {}", to_string(in_[1]), to_string(in_[0]));
    expect_sliding(sliding, in_[0].shape.size() - 2, lowest_pad);
    expect_range("the number of groups", groups, 1);
    if (in_[0].shape[1] != kDynamic && in_[0].shape[1] % groups != 0)
      throw InputError("{} input channels do not divide into {} groups", in_[0].shape[1], groups);
  }

  void expect_channels(int64_t channels) const {
    if (!may_equal(in_[0].shape[1], channels)) {
      throw InputError("the weights {} expect {} input channels, but the input is {}",
                       to_string(in_[1].shape), channels, to_string(in_[0].shape));
    }
  }

  void expect_element_indices(int64_t indexed_axis) const {
    expect_indices(in_[1]);
    expect_axis(indexed_axis, in_[0]);
    bool fits = in_[0].rank() == in_[1].rank();
    for (int axis = 0; fits && axis < in_[0].rank(); ++axis)
      fits =
          axis == indexed_axis || in_[0].shape[axis] == kDynamic || in_[1].shape[axis] <= in_[0].shape[axis];
    if (!fits) throw InputError("the indices {} do not suit {}", to_string(in_[1]), to_string(in_[0]));
  }

  /// The type of the slices that index tuples pick from the data.
  TensorType indexed_slices(int64_t batch_axes) const {
    expect_indices(in_[1]);
    const Shape& data = in_[0].shape;
    const Shape& indices = in_[1].shape;
    if (batch_axes < 0 || batch_axes >= in_[1].rank() || indices.back() < 0 ||
        batch_axes + indices.back() > in_[0].rank() ||
        !may_equal(Shape(data.begin(), data.begin() + batch_axes),
                   Shape(indices.begin(), indices.begin() + batch_axes)))
      throw InputError("the indices {} do not suit {}", to_string(in_[1]), to_string(in_[0]));
    return {in_[0].dtype, joined(indices, indices.size() - 1, data, batch_axes + indices.back())};
  }

  std::span<const TensorType> in_;
};

}  // namespace

std::vector<TensorType> infer_types(const Op& op, std::span<const TensorType> inputs) {
  Types types = std::visit(Rules(inputs), op);
  if (types.empty()) throw InputError("it has no outputs");
  for (const TensorType& type : types) check_limits(type.shape);
  return types;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape shape = a;
  for (size_t axis = 0; axis < b.size(); ++axis) {
    int64_t& extent = shape[a.size() - b.size() + axis];
    if (b[axis] == 1) continue;
    if (extent != 1 && !may_equal(extent, b[axis]))
      throw InputError("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
    if (extent == 1 || extent == kDynamic) extent = b[axis];
  }
  return shape;
}

bool conforms(const TensorType& actual, const TensorType& declared) {
  const auto fits = [](int64_t extent, int64_t bound) { return extent == bound || bound == kDynamic; };
  return actual.dtype == declared.dtype && std::ranges::equal(actual.shape, declared.shape, fits);
}

TensorType common_type(const TensorType& a, const TensorType& b) {
  if (a.dtype != b.dtype || a.rank() != b.rank())
    throw InputError("a value would be {} or {}, depending on the data", to_string(a), to_string(b));
  TensorType type = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] != b.shape[axis]) type.shape[axis] = kDynamic;
  }
  return type;
}

AxisSlice clamp_slice(int64_t extent, int64_t start, int64_t end, int64_t step) {
  if (step == 0) throw InputError("a step cannot be 0");
  if (extent == 0) return {};
  step = std::clamp(step, -extent, extent);
  const int64_t back = step < 0 ? 1 : 0;
  start = std::clamp<int64_t>(start < 0 ? start + extent : start, 0, extent - back);
  end = std::clamp<int64_t>(end < 0 ? end + extent : end, -back, extent - back);
  const int64_t count = (end - start + step + (step < 0 ? 1 : -1)) / step;
  if (count <= 0) return {};
  return {start, count == 1 ? 1 : step, count};
}

}  // namespace tilewright
