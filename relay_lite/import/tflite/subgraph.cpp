#include "relay_lite/import/tflite/subgraph.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "relay_lite/import/tflite/call.hpp"

namespace tilewright::importers::tflite {
namespace {

/// Operators that may be applied to the two parts of a complex tensor, one after the other.
constexpr std::array<std::string_view, 8> kMovesComplex = {
    "CONCATENATION", "EXPAND_DIMS", "GATHER", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE"};
constexpr std::array<std::string_view, 4> kReadsComplex = {"COMPLEX_ABS", "IMAG", "REAL", "SHAPE"};

}  // namespace

Subgraph::Subgraph(Model& model, Variables& variables, int64_t index, int depth)
    : model_(model),
      variables_(variables),
      graph_(model.subgraph(index)),
      builder_(model.builder()),
      depth_(depth) {
  if (depth > kMaxGraphDepth) throw InputError("subgraphs nest past the limit of {}", kMaxGraphDepth);
  builder_.count_layers(std::max(graph_.operators() ? graph_.operators()->size() : 0, 1U));
}

std::string Subgraph::name_of(int64_t tensor_index) const {
  const flatbuffers::String* name = tensor(tensor_index).name();
  return name && name->size() > 0 ? name->str() : fmt::format("tensor_{}", tensor_index);
}

Layer Subgraph::layer_of(const schema::Operator& op) const {
  if (!op.outputs() || op.outputs()->size() == 0) return {"", model_.type_of(op)};
  return {name_of(op.outputs()->Get(0)), model_.type_of(op)};
}

void Subgraph::bind(int64_t tensor_index, Term term) {
  builder_.name(term, name_of(tensor_index));
  terms_[{tensor_index, 0}] = term;
}

Term Subgraph::stored(int64_t tensor_index, int part) {
  const schema::Tensor& declared = tensor(tensor_index);
  if (declared.type() != schema::TensorType::COMPLEX64) part = 0;
  if (const auto found = terms_.find({tensor_index, part}); found != terms_.end()) return found->second;
  in_layer(builder_, {name_of(tensor_index), "tensor"}, [&] {
    if (const Term elements = model_.constant(declared)) return bind(tensor_index, elements);
    if (!declared.is_variable()) throw InputError("it is read before anything writes it");
    bind(tensor_index, broadcast(builder_.scalar(0, dtype_of(declared)), to_integers(declared.shape())));
  });
  return terms_.at({tensor_index, 0});
}

std::optional<Quantization> Subgraph::quantization(int64_t tensor_index, int64_t rank) const {
  using enum schema::TensorType;
  const schema::Tensor& declared = tensor(tensor_index);
  const schema::Quantization* parameters = declared.quantization();
  const std::array kQuantizable = {INT2, INT4, UINT4, INT8, UINT8, INT16, INT32, INT64};
  if (!parameters || std::ranges::count(kQuantizable, declared.type()) == 0) return std::nullopt;
  if (parameters->details_type() != schema::Details::NONE)
    throw InputError(
        "the custom quantisation of \"{}\" is unsupported, and so are blocks anywhere but in weights that "
        "meet floats",
        name_of(tensor_index));
  if (!parameters->scale()) return std::nullopt;
  const std::vector<float> scales(parameters->scale()->begin(), parameters->scale()->end());
  if (std::ranges::count(scales, 0) == std::ssize(scales)) return std::nullopt;
  Integers zero_points = to_integers(parameters->zero_point());
  if (zero_points.empty()) zero_points = {0};
  const auto placed = [&](const Tensor& values) {
    const Term term = builder_.table(values);
    // Converters give a depthwise layer's bias the axis of its weights.
    return values.size() == 1 ? reshape(term, {}) : align(term, rank == 1 ? 0 : parameters->axis(), rank);
  };
  const DType dtype = stored_dtype(declared);
  return Quantization{placed(Tensor::from({std::ssize(scales)}, scales)),
                      placed(Tensor::from({std::ssize(zero_points)}, zero_points).cast(dtype))};
}

Term Subgraph::from_blocks(int64_t tensor_index) {
  const schema::Quantization* parameters = tensor(tensor_index).quantization();
  const schema::Blockwise* blocks = parameters ? parameters->details_as_Blockwise() : nullptr;
  if (!blocks) return {};
  const Term integers = stored(tensor_index);
  Integers block_shape(integers.rank(), 1);
  const int64_t block = blocks->block_shape() && blocks->block_shape()->size() > 0
                            ? to_integers(blocks->block_shape()).back()
                            : blocks->block();
  block_shape[integers.axis(-1)] = block;
  if (block < 1 || (blocks->block_shape() && blocks->block_shape()->size() > 0 &&
                    to_integers(blocks->block_shape()) != block_shape))
    throw InputError("the blocks of \"{}\" must run along its last axis alone", name_of(tensor_index));
  Sizes shape = integers.sizes();
  shape.back() = (shape.back() + block - 1) / block;
  const Term zero_points = blocks->zero_points() < 0
                               ? builder_.scalar(0, integers.dtype())
                               : cast(reshape(stored(blocks->zero_points()), shape), integers.dtype());
  return dequantize_blocks(
      integers, {cast(reshape(stored(blocks->scales()), shape), DType::Float32), zero_points}, -1, block);
}

std::vector<const schema::Operator*> Subgraph::needed_operators(const Integers& outputs) const {
  std::set<int64_t> wanted(outputs.begin(), outputs.end());
  std::vector<const schema::Operator*> needed;
  for (size_t index = graph_.operators() ? graph_.operators()->size() : 0; index-- > 0;) {
    const schema::Operator* op = graph_.operators()->Get(index);
    if (std::ranges::none_of(to_integers(op->outputs()),
                             [&](int64_t output) { return wanted.contains(output); }) &&
        !variables_.is_changed_by(*op))
      continue;
    for (const int64_t input : to_integers(op->inputs())) wanted.insert(input);
    needed.push_back(op);
  }
  std::ranges::reverse(needed);
  return needed;
}

Terms Subgraph::run(const Integers& outputs, const Ports* ports) {
  const std::vector<const schema::Operator*> needed = needed_operators(outputs);
  std::vector<Layer> unsupported;
  for (const schema::Operator* op : needed) {
    if (!operator_table().contains(model_.type_of(*op))) unsupported.push_back(layer_of(*op));
  }
  refuse_unsupported("TFLite", unsupported);
  for (const schema::Operator* op : needed) {
    in_layer(builder_, layer_of(*op), [&] {
      convert(*op);
      for (const int64_t output : ports != nullptr ? to_integers(op->outputs()) : Integers())
        bind(output, ports->bounded(stored(output), name_of(output)));
    });
  }
  Terms results;
  for (const int64_t output : outputs) {
    results.push_back(stored(output));
    dtype_of(tensor(output));
  }
  return results;
}

Terms Subgraph::run_subgraph(int64_t index, const Terms& arguments) const {
  Subgraph inner(model_, variables_, index, depth_ + 1);
  const Integers inputs = to_integers(inner.graph_.inputs());
  if (inputs.size() != arguments.size())
    throw InputError("the subgraph takes {} inputs, not {}", inputs.size(), arguments.size());
  for (size_t position = 0; position < inputs.size(); ++position)
    inner.bind(inputs[position], arguments[position]);
  return inner.run(to_integers(inner.graph_.outputs()));
}

void Subgraph::convert(const schema::Operator& op) {
  const std::string type = model_.type_of(op);
  Converter* const converter = operator_table().at(type).convert;
  const auto is_complex = [&](int64_t index) {
    return index >= 0 && tensor(index).type() == schema::TensorType::COMPLEX64;
  };
  const bool moves_complex = std::ranges::count(kMovesComplex, type) > 0;
  if (std::ranges::any_of(to_integers(op.inputs()), is_complex) && !moves_complex &&
      std::ranges::count(kReadsComplex, type) == 0)
    throw InputError("complex inputs are unsupported");

  for (const int64_t field : model_.unknown_options(op))
    builder_.note_ignored(fmt::format("field {} of the options", field));

  const Integers outputs = to_integers(op.outputs());
  const Call call(*this, op);
  const Terms results = converter(call).items;
  if (!outputs.empty() && is_complex(outputs[0])) {
    if (!moves_complex && type != "RFFT2D") throw InputError("complex outputs are unsupported");
    bind(outputs[0], results[0]);
    terms_[{outputs[0], 1}] = moves_complex ? converter(Call(*this, op, 1)).items[0] : results[1];
    return;
  }
  if (results.size() < outputs.size())
    throw InputError("it has {} outputs, not {}", results.size(), outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index)
    bind(outputs[index], call.as_output(results[index], index));
}

}  // namespace tilewright::importers::tflite
