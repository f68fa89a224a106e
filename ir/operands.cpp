#include "ir/operands.hpp"

#include <algorithm>

#include "ir/elementwise.hpp"
#include "ir/movement.hpp"
#include "ir/role.hpp"
#include "ir/window.hpp"

namespace tilewright::ir {
namespace {

/// The buffer is among the arguments only so that two images never share one address expression.
Expr texel_address(int buffer, const Expr& column, const Expr& row) {
  return Halide::Internal::Call::make(Halide::Int(32), kTexelAddressCall, {column, column % 4, row, buffer},
                                      Halide::Internal::Call::PureExtern);
}

}  // namespace

/// Builds one expression. A value that is needed twice at the same place is built once, or a chain of
/// x * f(x) would grow exponentially.
class Operands::Inliner {
 public:
  Inliner(Operands& operands, Expr anchor_result)
      : operands_(operands), anchor_result_(std::move(anchor_result)) {}

  Expr at(ValueId value, const Coordinates& coordinates) {
    std::vector<std::pair<Coordinates, Expr>>& known = known_[value];
    for (const auto& [place, result] : known) {
      if (std::ranges::equal(place, coordinates, [](const Expr& a, const Expr& b) { return a.same_as(b); }))
        return result;
    }
    const auto producer = operands_.producer_of_.find(value);
    Expr result = producer == operands_.producer_of_.end() ? operands_.load_value(value, coordinates)
                                                           : compute(*producer->second, coordinates);
    known.emplace_back(coordinates, result);
    return result;
  }

 private:
  Expr compute(const Node& node, const Coordinates& coordinates) {
    if (&node == operands_.anchor_) return anchor_result_;
    const Graph& graph = operands_.graph();
    if (role_of(graph, node) == Role::Window) return depthwise_element(operands_, node, coordinates);
    if (role_of(graph, node) != Role::Elementwise) {
      return moved_element(graph, node, coordinates,
                           [&](ValueId input, const Coordinates& place) { return at(input, place); });
    }
    std::vector<Expr> arguments;
    arguments.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) {
      arguments.push_back(
          at(input, Coordinates(coordinates.end() - graph.type(input).rank(), coordinates.end())));
    }
    if (const auto* unary = std::get_if<ops::Unary>(&node.op)) return apply(unary->kind, arguments[0]);
    if (const auto* binary = std::get_if<ops::Binary>(&node.op))
      return apply(binary->kind, arguments[0], arguments[1]);
    if (const auto* cast = std::get_if<ops::Cast>(&node.op)) return convert(arguments[0], cast->to);
    return Halide::select(arguments[0], arguments[1], arguments[2]);
  }

  Operands& operands_;
  Expr anchor_result_;
  std::map<ValueId, std::vector<std::pair<Coordinates, Expr>>> known_;
};

Operands::Operands(const Workload& workload, const StorageOptions& storage)
    : workload_(workload), storage_(storage), anchor_(find_anchor(workload.graph)) {
  for (int index = 0; index < workload.inputs.size(); ++index) {
    const ValueId value = graph().inputs()[index].value;
    const Layout& layout = workload.inputs[index];
    buffer_of_[value] = index;
    buffers_.push_back({BufferKind::Input, layout.storage, span_of(graph().type(value).shape, layout),
                        layout.image_width, index});
  }
  output_buffer_ = static_cast<int>(buffers_.size());
  buffers_.push_back({BufferKind::Output, workload.output.storage,
                      span_of(output_type().shape, workload.output), workload.output.image_width});
  for (const Node& node : graph().nodes()) producer_of_[node.outputs[0]] = &node;
}

bool Operands::is_input(ValueId value) const {
  return !producer_of_.contains(value) && !graph().value(value).constant;
}

int Operands::inlined_taps() const {
  for (const Node& node : graph().nodes()) {
    if (&node != anchor_ && role_of(graph(), node) == Role::Window)
      return static_cast<int>(dense_strides(graph().type(node.inputs[1]).shape)[0]);
  }
  return 0;
}

Layout Operands::layout_of(ValueId value) const {
  if (is_input(value)) return workload_.inputs[buffer_of_.at(value)];
  if (const auto producer = producer_of_.find(value); producer != producer_of_.end()) {
    if (role_of(graph(), *producer->second) == Role::Window) return layout_of(producer->second->inputs[0]);
    for (const ValueId input : producer->second->inputs) {
      if (graph().type(input).shape == graph().type(value).shape) return layout_of(input);
    }
  }
  return Layout::dense(graph().type(value));
}

Expr Operands::at(ValueId value, const Coordinates& coordinates) {
  return Inliner(*this, {}).at(value, coordinates);
}

Expr Operands::at_or_zero(ValueId value, const Coordinates& coordinates, const Expr& inside) {
  if (!is_input(value) || layout_of(value).image_width == 0)
    return zero_unless(inside, at(value, coordinates));
  const int buffer = buffer_of_.at(value);
  return load(buffer, address(buffer, graph().type(value).shape, layout_of(value), coordinates, inside));
}

Store Operands::finish(const Coordinates& coordinates, const Expr& anchor_result) {
  const Expr value = Inliner(*this, anchor_result).at(graph().outputs()[0].value, coordinates);
  return store(output_buffer_, address(output_buffer_, output_type().shape, workload_.output, coordinates),
               value);
}

int Operands::add_weights(DType dtype, int64_t rows, int64_t row_length, std::function<Tensor()> contents) {
  const DType stored = stored_as(dtype);
  const bool in_image = (stored == DType::Float32 || stored == DType::Float16) && row_length % 4 == 0 &&
                        row_length / 4 <= storage_.image_width && rows <= storage_.image_height;
  buffers_.push_back({BufferKind::Constant, stored, rows * row_length, in_image ? row_length / 4 : 0, 0,
                      [stored, contents = std::move(contents)] { return contents().cast(stored); }});
  return static_cast<int>(buffers_.size()) - 1;
}

int Operands::packed_once(ValueId constant, const std::function<int()>& add) {
  if (!packed_buffer_of_.contains(constant)) packed_buffer_of_[constant] = add();
  return packed_buffer_of_[constant];
}

int Operands::add_scratch(DType dtype, int64_t elements) {
  buffers_.push_back({BufferKind::Scratch, dtype, elements});
  return static_cast<int>(buffers_.size()) - 1;
}

Expr Operands::address(int buffer, const Shape& shape, const Layout& layout, const Coordinates& coordinates,
                       const Expr& inside) const {
  std::vector<int64_t> strides = layout.strides;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  if (layout.image_width == 0) return affine(flatten(coordinates, strides), 1, layout.offset);

  // Each axis moves either along a row or from row to row, unless a reshape has joined the two.
  const int64_t pitch = 4 * layout.image_width;
  std::vector<int64_t> row_strides(shape.size(), 0);
  int64_t reach = layout.offset % pitch;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] % pitch == 0) row_strides[axis] = std::exchange(strides[axis], 0) / pitch;
    reach += strides[axis] * (shape[axis] - 1);
  }
  Expr column = affine(flatten(coordinates, strides), 1, layout.offset % pitch);
  Expr row = affine(flatten(coordinates, row_strides), 1, layout.offset / pitch);
  if (reach >= pitch) {
    row += column / static_cast<int>(pitch);
    column = column % static_cast<int>(pitch);
  }
  return texel_address(buffer, column, inside.defined() ? Halide::select(inside, row, -1) : row);
}

Expr Operands::load_row(int buffer, const Expr& row, int64_t row_length, const Expr& column) const {
  return load(buffer, buffers_[buffer].image_width == 0 ? affine(row, row_length) + column
                                                        : texel_address(buffer, column, row));
}

Expr Operands::load(int buffer, const Expr& address) const {
  const DType dtype = buffers_[buffer].dtype;
  const Halide::Parameter parameter(storage_type(dtype), true, 1, buffer_name(buffer));
  const Expr stored = Halide::Internal::Call::make(parameter, {address});
  return dtype == DType::Bool ? stored != 0 : Halide::cast(compute_type(dtype), stored);
}

Store Operands::store(int buffer, const Expr& address, const Expr& value) const {
  return {buffer, address, Halide::cast(storage_type(buffers_[buffer].dtype), value)};
}

Expr Operands::load_value(ValueId value, const Coordinates& coordinates) {
  if (const auto& constant = graph().value(value).constant) {
    if (constant->size() == 1) return literal(*constant);
    if (!buffer_of_.contains(value)) {
      buffer_of_[value] = static_cast<int>(buffers_.size());
      const DType stored = narrowest_dtype(*constant);
      buffers_.push_back(
          {BufferKind::Constant, stored, constant->size(), 0, 0,
           [stored, flat = constant->reshaped({constant->size()})] { return flat.cast(stored); }});
    }
  }
  const int buffer = buffer_of_.at(value);
  return Halide::cast(
      compute_type(graph().type(value).dtype),
      load(buffer, address(buffer, graph().type(value).shape, layout_of(value), coordinates)));
}

}  // namespace tilewright::ir
