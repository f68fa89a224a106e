#include "relay_lite/import/tflite/call.hpp"

namespace tilewright::importers::tflite {

int64_t Call::input_tensor(size_t input) const {
  if (!has(input)) throw InputError("input {} is missing", input);
  return inputs_[input];
}

Term Call::operator[](size_t input) const {
  if (const Term real = graph_.from_blocks(input_tensor(input))) return real;
  const std::optional<Quantization> parameters = quantization(input);
  return parameters ? dequantize(stored(input), *parameters) : stored(input);
}

std::optional<Quantization> Call::intermediate_quantization(size_t index) const {
  const Integers tensors = to_integers(op_.intermediates());
  return index < tensors.size() && tensors[index] >= 0 ? graph_.quantization(tensors[index], 1)
                                                       : std::nullopt;
}

Term Call::as_output(Term value, size_t output) const {
  if (graph_.tensor(outputs_[output]).type() == schema::TensorType::COMPLEX64) return value;
  const std::optional<Quantization> quantization =
      is_float(value.dtype()) ? graph_.quantization(outputs_[output], value.rank()) : std::nullopt;
  return quantization ? quantize(value, *quantization)
                      : cast(value, dtype_of(graph_.tensor(outputs_[output])));
}

std::span<const uint8_t> Call::custom_options() const {
  const auto* bytes = op_.custom_options();
  return bytes ? std::span(bytes->data(), bytes->size()) : std::span<const uint8_t>();
}

const void* Call::empty_table() {
  static const flatbuffers::DetachedBuffer kBuffer = [] {
    flatbuffers::FlatBufferBuilder writer;
    writer.Finish(schema::CreateUnread(writer));
    return writer.Release();
  }();
  return flatbuffers::GetRoot<schema::Unread>(kBuffer.data());
}

Term activate(Term x, int activation) {
  switch (activation) {
    case 0: return x;
    case 1: return relu(x);
    case 2: return clip(x, -1, 1);
    case 3: return clip(x, 0, 6);
    case 4: return tanh(x);
    default: throw InputError("the fused activation {} is unsupported", activation);
  }
}

const std::map<std::string_view, Operator<Converter>>& operator_table() {
  static const auto table = join_tables<Converter>(
      {elementwise_operators(), layer_operators(), movement_operators(), recurrent_operators(),
       control_flow_operators(), variable_operators(), detection_operators(), mediapipe_operators()});
  return table;
}

}  // namespace tilewright::importers::tflite
