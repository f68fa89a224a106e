#include "relay_lite/import/onnx/call.hpp"

#include <algorithm>

namespace tilewright::importers::onnx {
namespace {

/// Whether the result is the same without this attribute, wherever a converter has had no use for it.
bool is_harmless(const std::string& type, const std::string& attribute) {
  static const std::multimap<std::string_view, std::string_view> kTypes = {
      // Hints to a runtime. An empty type stands for all.
      {"consumed_inputs", ""},
      {"output_sequence", ""},
      {"chunk_size", "LinearAttention"},
      {"type", "Optional"},
      // For training.
      {"is_test", ""},
      {"momentum", "BatchNormalization"},
      {"ratio", "Dropout"},
      {"seed", "Dropout"},
      // For 8-bit floats, which are refused; and the least precision of sums, which are never below float32.
      {"saturate", ""},
      {"round_mode", "Cast"},
      {"round_mode", "CastLike"},
      {"stash_type", ""},
      {"softmax_precision", "Attention"},
      // The operands' shapes say the same.
      {"broadcast", ""},
      {"kernel_shape", "ConvInteger"},
      {"kernel_shape", "DeformConv"},
      {"kernel_shape", "QLinearConv"},
      {"spatial", "BatchNormalization"},
      {"q_num_heads", "Attention"},
      {"kv_num_heads", "Attention"},
      {"num_heads", "RotaryEmbedding"},
      {"num_outputs", "Split"},
      // The results are sorted, which is right either way.
      {"sorted", "TopK"},
      // Read whenever they apply.
      {"then_branch", "If"},
      {"else_branch", "If"},
      {"storage_order", "MaxPool"},
      {"noop_with_empty_axes", ""},
      {"keep_aspect_ratio_policy", "Resize"},
      {"scan_output_axes", "Scan"},
      {"scan_output_directions", "Scan"}};
  const auto [first, last] = kTypes.equal_range(attribute);
  return attribute.starts_with('_') || std::any_of(first, last, [&](const auto& entry) {
           return entry.second.empty() || entry.second == type;
         });
}

bool takes_four_bits(const std::string& type) {
  return type.ends_with("uantizeLinear") || type == "Cast" || type == "Identity" ||
         type == "com.microsoft.GatherBlockQuantized";
}

/// Dropout's ratio is for training, and Resize's region for one mode, which reads it.
bool is_harmless(const std::string& type, size_t input) {
  return (type == "Dropout" && input == 1) || (type == "Resize" && (input == 1 || input == 3));
}

}  // namespace

void Call::note_unread() const {
  for (const auto& [name, value] : node_.attributes) {
    if (!read_attributes_.contains(name) && scope_.attribute(node_, name) != nullptr &&
        !is_harmless(type(), name))
      builder().note_ignored(fmt::format("the attribute \"{}\"", name));
  }
  for (size_t index = 0; index < node_.inputs.size(); ++index) {
    if (!read_inputs_.contains(index) && !node_.inputs[index].empty() && !is_harmless(type(), index))
      builder().note_ignored(fmt::format("input {}", index));
  }
}

const Attribute* Call::attribute(std::string_view name) const {
  const Attribute* found = scope_.attribute(node_, name);
  if (found != nullptr) read_attributes_.emplace(name);
  return found;
}

Item Call::item(size_t index) const {
  read_inputs_.insert(index);
  Item found = index < node_.inputs.size() ? scope_.find(node_.inputs[index]) : Item();
  if (found.tensor && builder().has_four_bits(found.tensor) && !takes_four_bits(type()))
    throw InputError("input {} has 4 bits, which only the operators that quantise, dequantise and cast take",
                     index);
  return found;
}

Term Call::operator[](size_t index) const {
  const Term term = optional(index);
  if (!term) throw InputError("input {} is missing, or is not a tensor", index);
  return term;
}

Items Call::items() const {
  Items all;
  for (size_t index = 0; index < node_.inputs.size(); ++index) all.push_back(item(index));
  return all;
}

Terms Call::inputs(size_t first) const {
  Terms terms;
  for (size_t index = first; index < node_.inputs.size(); ++index) terms.push_back((*this)[index]);
  return terms;
}

Term Call::list(std::string_view name, size_t index) const {
  return has(name) ? builder().integers(integers(name)) : optional(index);
}

Integers Call::fixed_list(std::string_view name, size_t index) const {
  const Term term = list(name, index);
  return term && term.shape() != Shape{0} ? fixed_integers(term) : Integers();
}

template <typename T>
T Call::get(std::string_view name, std::string_view kind, const std::optional<T>& otherwise) const {
  const Attribute* found = attribute(name);
  if (!found && otherwise) return *otherwise;
  if (!found) throw InputError("the attribute \"{}\" is missing", name);
  if (const T* value = std::get_if<T>(found)) return *value;
  throw InputError("the attribute \"{}\" must be {}", name, kind);
}

bool Call::has_text(std::string_view name) const {
  return std::get_if<std::string>(attribute(name)) != nullptr;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  return get(name, "an integer", otherwise);
}

double Call::number(std::string_view name, std::optional<double> otherwise) const {
  return get(name, "a float", otherwise);
}

std::string Call::text(std::string_view name, const std::optional<std::string>& otherwise) const {
  return get(name, "a string", otherwise);
}

Integers Call::integers(std::string_view name) const {
  return get<Integers>(name, "a list of integers", Integers());
}

std::vector<double> Call::numbers(std::string_view name) const {
  return get<std::vector<double>>(name, "a list of floats", std::vector<double>());
}

std::vector<std::string> Call::texts(std::string_view name) const {
  return get<std::vector<std::string>>(name, "a list of strings", std::vector<std::string>());
}

Term Call::tensor(std::string_view name) const { return get<StoredTensor>(name, "a tensor", {})(builder()); }

const GraphDef& Call::graph(std::string_view name) const {
  return *get<std::shared_ptr<const GraphDef>>(name, "a graph", {});
}

DType Call::dtype(std::string_view name, DType otherwise) const {
  return integer(name, 0) == 0 ? otherwise : dtype_from_code(integer(name));
}

size_t Call::choice(std::string_view name, std::initializer_list<std::string_view> options) const {
  const std::string value = text(name, "");
  if (value.empty()) return 0;
  if (const auto* found = std::ranges::find(options, value); found != options.end())
    return found - options.begin();
  std::string list;
  for (const std::string_view option : options) list += fmt::format("{}{}", list.empty() ? "" : ", ", option);
  throw InputError("the attribute \"{}\" must be one of {}, not \"{}\"", name, list, value);
}

Window Call::window() const {
  const size_t padding = choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  const Integers pads = integers("pads");
  if (padding != 0 && std::ranges::count(pads, 0) != std::ssize(pads))
    builder().note_ignored("the attribute \"pads\", beside auto_pad,");
  return {.strides = integers("strides"),
          .dilations = integers("dilations"),
          .pads = padding == 0 ? pads : Integers(),
          .padding = padding == 3 ? Padding::Explicit : static_cast<Padding>(padding),
          .groups = integer("group", 1),
          .ceil = flag("ceil_mode")};
}

const std::map<std::string_view, Operator<Converter>>& operator_table() {
  static const auto table = join_tables<Converter>(
      {elementwise_operators(), shape_operators(), indexing_operators(), window_operators(),
       reduction_operators(), product_operators(), resize_operators(), control_flow_operators(),
       sequence_operators(), recurrent_operators(), attention_operators(), grouped_attention_operators(),
       encoder_attention_operators(), quantized_operators(), block_operators(), sampling_operators(),
       signal_operators(), fused_operators(), random_operators()});
  return table;
}

}  // namespace tilewright::importers::onnx
