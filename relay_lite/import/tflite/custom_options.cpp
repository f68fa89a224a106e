#include "relay_lite/import/tflite/custom_options.hpp"

#include <flatbuffers/flexbuffers.h>

#include <algorithm>

namespace tilewright::importers::tflite {

CustomOptions::CustomOptions(const Call& call, std::initializer_list<std::string_view> known)
    : bytes_(call.custom_options().begin(), call.custom_options().end()) {
  std::vector<uint8_t> visited;
  if (bytes_.size() < 3 || !flexbuffers::VerifyBuffer(bytes_.data(), bytes_.size(), &visited) ||
      !flexbuffers::GetRoot(bytes_).IsMap())
    throw InputError("its options are missing or damaged");
  const flexbuffers::TypedVector keys = flexbuffers::GetRoot(bytes_).AsMap().Keys();
  for (size_t index = 0; index < keys.size(); ++index) {
    const std::string_view key = keys[index].AsKey();
    // The converter leaves notes to itself, such as "_output_quantized".
    if (std::ranges::count(known, key) == 0 && !key.starts_with('_'))
      call.builder().note_ignored(fmt::format("the option \"{}\"", key));
  }
}

double CustomOptions::number(const char* key, std::optional<double> otherwise) const {
  const flexbuffers::Reference value = flexbuffers::GetRoot(bytes_).AsMap()[key];
  if (value.IsNumeric() || value.IsBool()) return value.AsDouble();
  if (!otherwise) throw InputError("the option \"{}\" is missing", key);
  return *otherwise;
}

int64_t CustomOptions::count(const char* key, std::optional<double> otherwise, int64_t lowest) const {
  const double value = number(key, otherwise);
  if (!(value >= static_cast<double>(lowest) && value <= kMaxTensorElements))
    throw InputError("the option \"{}\" cannot be {}", key, value);
  return static_cast<int64_t>(value);
}

Integers CustomOptions::integers(const char* key) const {
  const flexbuffers::TypedVector list = flexbuffers::GetRoot(bytes_).AsMap()[key].AsTypedVector();
  if (list.size() == 0) throw InputError("the option \"{}\" is missing", key);
  Integers values(list.size());
  for (size_t index = 0; index < list.size(); ++index) values[index] = list[index].AsInt64();
  return values;
}

}  // namespace tilewright::importers::tflite
