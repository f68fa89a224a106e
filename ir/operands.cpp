#include "ir/operands.hpp"

#include <algorithm>

#include "ir/definitions.hpp"
#include "ir/elementwise.hpp"
#include "ir/half_words.hpp"
#include "ir/narrow_constants.hpp"
#include "ir/role.hpp"
#include "ir/tables.hpp"
#include "ir/window.hpp"

namespace tilewright::ir {
namespace {

Expr texel_address(int buffer, const Expr& column, const Expr& row,
                   const Expr& inside = Halide::Internal::const_true()) {
  return call(kTexelAddressCall, Halide::Int(32),
              {column, column % 4, Halide::select(inside, row, -1), inside, buffer});
}

/// A single reduction whose result is finished element by element needs no more than its own definition.
bool needs_composing(const Graph& graph) {
  const Node* last = find_anchor(graph);
  const auto is_another = [&](const Node& node) { return &node != last && reduces_rows(node.op); };
  return last != nullptr && reduces_rows(last->op) &&
         (graph.type(last->outputs[0]).sizes() != graph.type(graph.outputs()[0].value).sizes() ||
          std::ranges::any_of(graph.nodes(), is_another));
}

}  // namespace

/// Builds one expression. A value that is needed twice at the same place is built once, or a chain of
/// x * f(x) would grow exponentially.
class Operands::Inliner {
 public:
  explicit Inliner(Operands& operands, const Node* given = nullptr, Expr result = {})
      : operands_(operands), given_(given), given_result_(std::move(result)) {}

  Expr at(ValueId value, const Coordinates& coordinates) {
    std::vector<std::pair<Coordinates, Expr>>& known = known_[value];
    for (const auto& [place, result] : known) {
      if (std::ranges::equal(place, coordinates, [](const Expr& a, const Expr& b) {
            return Halide::Internal::graph_equal(a, b);
          }))
        return result;
    }
    const auto producer = operands_.producer_of_.find(value);
    Expr result = table_element(operands_, value, coordinates).value_or(Expr());
    if (!result.defined())
      result = producer == operands_.producer_of_.end() ? operands_.load_value(value, coordinates)
                                                        : compute(*producer->second, coordinates);
    known.emplace_back(coordinates, result);
    return result;
  }

  static StageReader reader(const auto& inliner, const Node& node,
                            std::span<const te::StageRef> placeholders) {
    return [inliner, &node, placeholders](const te::Stage& stage, const Coordinates& place) {
      return inliner->at(
          node.inputs[std::ranges::find(placeholders, &stage, &te::StageRef::get) - placeholders.begin()],
          place);
    };
  }

 private:
  Expr compute(const Node& node, const Coordinates& coordinates) {
    if (&node == given_) return given_result_;
    const te::Operator definition = definition_of(operands_.graph(), node);
    if (role_of(operands_.graph(), node) != Role::Anchor)
      return stage_element(*definition.output(), coordinates, reader(this, node, definition.inputs()));
    const Form form = form_of(definition).value();
    return window_element({&operands_, &node, &form}, coordinates);
  }

  Operands& operands_;
  /// A node that the schedule has computed.
  const Node* given_;
  Expr given_result_;
  std::map<ValueId, std::vector<std::pair<Coordinates, Expr>>> known_;
};

Operands::Operands(const Workload& workload, const StorageOptions& storage)
    : workload_(workload),
      storage_(storage),
      anchor_(find_anchor(workload.graph)),
      result_(workload.graph.outputs()[0].value),
      nodes_(workload.graph.nodes()) {
  for (int index = 0; index < workload.inputs.size(); ++index) {
    const ValueId value = graph().inputs()[index].value;
    const Layout& layout = workload.inputs[index];
    buffer_of_[value] = index;
    layouts_[value] = layout;
    buffers_.push_back({BufferKind::Input, layout.storage, capacity_for(graph().type(value), layout),
                        layout.image_width, index});
  }
  output_buffer_ = static_cast<int>(buffers_.size());
  for (int index = 0; index < std::ssize(graph().outputs()); ++index) {
    const ValueId value = graph().outputs()[index].value;
    const Layout& layout = layouts_[value] = workload.output_at(index);
    buffers_.push_back({BufferKind::Output, layout.storage, capacity_for(graph().type(value), layout),
                        layout.image_width, index});
  }
  for (const Node& node : graph().nodes()) producer_of_[node.outputs[0]] = &node;
  if (needs_composing(graph())) {
    composed_ = std::make_shared<const Node>(composed(graph(), result_).value());
    anchor_ = producer_of_[result_] = composed_.get();
  }
}

void Operands::turn_to(const Node& anchor, ValueId result, const Layout& layout) {
  if (result_ != graph().outputs()[0].value) {
    producer_of_.erase(result_);
    buffer_of_[result_] = output_buffer_;
  }
  anchor_ = &anchor;
  result_ = result;
  layouts_[result] = layout;
  output_buffer_ = result == graph().outputs()[0].value
                       ? static_cast<int>(workload_.inputs.size())
                       : add_scratch(layout.storage, capacity_for(output_type(), layout));
}

void Operands::turn_to_output(size_t position) {
  const auto end_of = [&](size_t output) {
    return graph().value(graph().outputs()[output].value).producer + 1;
  };
  result_ = graph().outputs()[position].value;
  output_buffer_ = static_cast<int>(workload_.inputs.size() + position);
  nodes_ =
      std::span(graph().nodes()).first(end_of(position)).subspan(position == 0 ? 0 : end_of(position - 1));
  clamped_channels_.clear();
}

bool Operands::is_input(ValueId value) const {
  return !producer_of_.contains(value) && !graph().value(value).constant;
}

const Node* Operands::inlined() const {
  for (const Node& node : graph().nodes()) {
    if (&node == anchor_) break;
    if (const auto* conv = std::get_if<ops::Conv>(&node.op); conv != nullptr && conv->groups > 1)
      return &node;
  }
  return nullptr;
}

int Operands::inlined_taps() const {
  const Node* node = inlined();
  return node == nullptr ? 0 : static_cast<int>(dense_strides(graph().type(node->inputs[1]).shape)[0]);
}

Layout Operands::layout_of(ValueId value) const {
  if (is_input(value)) return layouts_.at(value);
  if (const auto producer = producer_of_.find(value); producer != producer_of_.end()) {
    if (role_of(graph(), *producer->second) == Role::Anchor) return layout_of(producer->second->inputs[0]);
    for (const ValueId input : producer->second->inputs) {
      if (graph().type(input).sizes() == graph().type(value).sizes()) return layout_of(input);
    }
  }
  return Layout::dense(graph().type(value));
}

Expr Operands::at(ValueId value, const Coordinates& coordinates) {
  return Inliner(*this).at(value, coordinates);
}

Expr Operands::after(const Node& node, const Expr& result, ValueId value, const Coordinates& coordinates) {
  return Inliner(*this, &node, result).at(value, coordinates);
}

Expr Operands::at_or(ValueId value, const Coordinates& coordinates, const Expr& inside, const Expr& fill) {
  if (!is_input(value) || layout_of(value).image_width == 0 || !Halide::Internal::is_const_zero(fill))
    return only_if(inside, at(value, coordinates), fill);
  const int buffer = buffer_of_.at(value);
  return load(buffer, address(buffer, graph().type(value), layout_of(value), coordinates, inside));
}

bool Operands::lies_in_words(ValueId input, size_t axis) const {
  const Layout& layout = layouts_.at(input);
  const Shape& shape = graph().type(input).shape;
  for (size_t other = 0; other < shape.size(); ++other) {
    if (other != axis && shape[other] != 1 && !layout.strides[other].is_multiple_of(4)) return false;
  }
  return layout.strides[axis] == 1 && layout.offset.is_multiple_of(4);
}

Expr Operands::word_at(ValueId input, Coordinates coordinates, size_t axis, const Expr& word) const {
  const Layout& layout = layouts_.at(input);
  Sizes strides(coordinates.size());
  for (size_t other = 0; other < strides.size(); ++other) {
    if (other != axis && graph().type(input).shape[other] != 1) strides[other] = layout.strides[other] / 4;
  }
  const Expr first = Halide::Internal::simplify(std::exchange(coordinates[axis], 0) / 4);
  return load_word(buffer_of_.at(input),
                   affine(flatten(coordinates, strides), 1, layout.offset / 4) + first + word);
}

Expr Operands::load_word(int buffer, const Expr& address) const {
  if (buffers_[buffer].dtype == DType::Int32) return load(buffer, address);
  return Halide::reinterpret<int32_t>(word_of(buffer_name(buffer), address));
}

StageReader Operands::reader(const Node& node, std::span<const te::StageRef> placeholders) {
  return Inliner::reader(std::make_shared<Inliner>(*this), node, placeholders);
}

Store Operands::finish(const Coordinates& coordinates, const Expr& anchor_result) {
  return write_output(coordinates, Inliner(*this, anchor_, anchor_result).at(result_, coordinates));
}

Store Operands::write_output(const Coordinates& coordinates, const Expr& value) const {
  return store(output_buffer_, address(output_buffer_, output_type(), output_layout(), coordinates), value);
}

Expr Operands::read_output(const Coordinates& coordinates) const {
  return load(output_buffer_, address(output_buffer_, output_type(), output_layout(), coordinates));
}

int Operands::spare_channels() const {
  return output_layout().image_width == 0 ? 0 : static_cast<int>(-output_type().shape[1] & 3);
}

Expr Operands::existing(const Expr& channel) {
  if (spare_channels() == 0) return channel;
  return clamped_channels_
      .emplace_back(Halide::min(channel, static_cast<int>(output_type().shape[1] - 1)), channel)
      .first;
}

int Operands::add_weights(DType dtype, int64_t rows, int64_t row_length, std::function<Recipe()> contents) {
  const DType stored = stored_as(dtype);
  const bool in_image = (stored == DType::Float32 || stored == DType::Float16) && row_length % 4 == 0 &&
                        row_length / 4 <= storage_.image_width && rows <= storage_.image_height;
  const int buffer = add_packed(stored, rows * row_length, std::move(contents));
  buffers_[buffer].image_width = in_image ? row_length / 4 : 0;
  return buffer;
}

int Operands::add_packed(DType dtype, int64_t elements, std::function<Recipe()> contents) {
  buffers_.push_back({BufferKind::Constant, dtype, elements, 0, 0, std::move(contents)});
  return static_cast<int>(buffers_.size()) - 1;
}

int Operands::add_constant(DType dtype, int64_t elements, std::function<Tensor()> contents) {
  return add_packed(dtype, elements, [contents = std::move(contents)] { return Recipe{{contents()}}; });
}

int Operands::packed_once(ValueId constant, const std::function<int()>& add) {
  if (!packed_buffer_of_.contains(constant)) packed_buffer_of_[constant] = add();
  return packed_buffer_of_[constant];
}

int Operands::add_scratch(DType dtype, const Size& elements) {
  buffers_.push_back({BufferKind::Scratch, dtype, elements.most()});
  return static_cast<int>(buffers_.size()) - 1;
}

Expr Operands::address(int buffer, const TensorType& type, const Layout& layout, Coordinates coordinates,
                       const Expr& inside) const {
  Sizes steps = layout.strides;
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    if (type.shape[axis] == 1) steps[axis] = 0;
  }
  if (layout.image_width == 0) return affine(flatten(coordinates, steps), 1, layout.offset);

  // An image is laid out for its largest size.
  const Shape shape = type.largest().shape;
  std::vector<int64_t> strides = steps.fixed();
  const int64_t offset = layout.offset.fixed();
  const auto is_whole_texels = [](int64_t stride) { return stride % 4 == 0; };
  const size_t lanes = std::ranges::find(strides, 1) - strides.begin();
  if (lanes < shape.size() && is_whole_texels(offset) &&
      std::ranges::count_if(strides, is_whole_texels) + 1 == std::ssize(strides)) {
    for (const auto& [clamped, channel] : clamped_channels_) {
      if (shape[lanes] == output_type().shape[1] &&
          Halide::Internal::graph_equal(coordinates[lanes], clamped))
        coordinates[lanes] = channel;
    }
  }

  // Each axis moves either along a row or from row to row, unless a reshape has joined the two.
  const int64_t pitch = 4 * layout.image_width;
  std::vector<int64_t> row_strides(shape.size(), 0);
  int64_t reach = offset % pitch;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] % pitch == 0) row_strides[axis] = std::exchange(strides[axis], 0) / pitch;
    reach += strides[axis] * (shape[axis] - 1);
  }
  Expr column = affine(flatten(coordinates, strides), 1, offset % pitch);
  Expr row = affine(flatten(coordinates, row_strides), 1, offset / pitch);
  if (reach >= pitch) {
    row += column / static_cast<int>(pitch);
    column = column % static_cast<int>(pitch);
  }
  return texel_address(buffer, column, row, inside);
}

Expr Operands::load_row(int buffer, const Expr& row, const Size& row_length, const Expr& column) const {
  return load(buffer, buffers_[buffer].image_width == 0 ? affine(row, row_length) + column
                                                        : texel_address(buffer, column, row));
}

Expr Operands::load(int buffer, const Expr& address) const {
  const DType dtype = buffers_[buffer].dtype;
  const Expr stored = load_buffer(buffer, storage_type(dtype), address);
  return dtype == DType::Bool ? stored != 0 : Halide::cast(compute_type(dtype), stored);
}

Store Operands::store(int buffer, const Expr& address, const Expr& value) const {
  return {buffer, address, Halide::cast(storage_type(buffers_[buffer].dtype), value)};
}

Expr Operands::load_value(ValueId value, const Coordinates& coordinates) {
  if (const auto& constant = graph().value(value).constant) {
    if (graph().value(value).is_literal()) return literal(*constant);
    if (!buffer_of_.contains(value)) {
      buffer_of_[value] =
          add_constant(narrowest_dtype(*constant), constant->size(), [values = *constant] { return values; });
    }
  }
  const int buffer = buffer_of_.at(value);
  return Halide::cast(compute_type(graph().type(value).dtype),
                      load(buffer, address(buffer, graph().type(value), layout_of(value), coordinates)));
}

}  // namespace tilewright::ir
