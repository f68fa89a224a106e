#include "relay_lite/import/onnx/call.hpp"

#include <algorithm>

namespace tilewright::importers::onnx {

Item Call::item(size_t index) const {
  return index < node_.inputs.size() ? scope_.find(node_.inputs[index]) : Item();
}

Term Call::operator[](size_t index) const {
  const Term term = optional(index);
  if (!term) throw InputError("input {} is missing, or is not a tensor", index);
  return term;
}

Items Call::items() const {
  Items all;
  for (const std::string& name : node_.inputs) all.push_back(scope_.find(name));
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
  const Attribute* attribute = scope_.attribute(node_, name);
  if (!attribute && otherwise) return *otherwise;
  if (!attribute) throw InputError("the attribute \"{}\" is missing", name);
  if (const T* value = std::get_if<T>(attribute)) return *value;
  throw InputError("the attribute \"{}\" must be {}", name, kind);
}

bool Call::has_text(std::string_view name) const {
  return std::get_if<std::string>(scope_.attribute(node_, name)) != nullptr;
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
  return {.strides = integers("strides"),
          .dilations = integers("dilations"),
          .pads = padding == 0 ? integers("pads") : Integers(),
          .padding = padding == 3 ? Padding::Explicit : static_cast<Padding>(padding),
          .groups = integer("group", 1),
          .ceil = flag("ceil_mode")};
}

const std::map<std::string_view, Operator<Converter>>& operator_table() {
  static const auto table = join_tables<Converter>(
      {elementwise_operators(), shape_operators(), indexing_operators(), window_operators(),
       reduction_operators(), product_operators(), resize_operators(), control_flow_operators(),
       sequence_operators(), recurrent_operators(), attention_operators(), quantized_operators(),
       sampling_operators(), signal_operators()});
  return table;
}

}  // namespace tilewright::importers::onnx
