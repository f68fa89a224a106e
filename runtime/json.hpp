// The runtime's small types in JSON, for stored formats and messages. Include it from sources only.
#pragma once

#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "ops/json_sizes.hpp"
#include "runtime/device.hpp"
#include "runtime/layout.hpp"

namespace tilewright {

using Json = nlohmann::json;

void to_json(Json& json, DType dtype);
void from_json(const Json& json, DType& dtype);
void to_json(Json& json, const TensorType& type);
void from_json(const Json& json, TensorType& type);
void to_json(Json& json, const Layout& layout);
void from_json(const Json& json, Layout& layout);

void to_json(Json& json, const DeviceProfile& device);
/// A value that is null or left out takes a cautious default, and is listed in DeviceProfile::assumed.
void from_json(const Json& json, DeviceProfile& device);

/// Names from a model need not be UTF-8: what is not becomes U+FFFD.
std::string to_text(const Json& json, int indent = -1);

/// Text that nests deeper than any of our formats is an InputError.
Json parse_json(std::string_view text);

/// Parses `text` and returns `read(json)`. A missing or mistyped field is an InputError that starts with
/// `what`.
template <typename Read>
auto read_json(std::string_view text, std::string_view what, Read read) {
  try {
    return read(parse_json(text));
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw InputError("{}: {}", what, message.substr(message.find("] ") + 2));
  }
}

}  // namespace tilewright
