// Sizes in JSON: a fixed one is a number, and any other is its text. Include it from sources only.
#pragma once

#include <nlohmann/json.hpp>

#include "core/size.hpp"

namespace tilewright {

inline void to_json(nlohmann::json& json, const Size& size) {
  json = size.is_fixed() ? nlohmann::json(size.fixed()) : nlohmann::json(size.text());
}

inline void from_json(const nlohmann::json& json, Size& size) {
  size = json.is_string() ? Size::parse(json.get<std::string>()) : Size(json.get<int64_t>());
}

inline void to_json(nlohmann::json& json, const Sizes& sizes) {
  json = static_cast<const std::vector<Size>&>(sizes);
}

inline void from_json(const nlohmann::json& json, Sizes& sizes) { json.get_to<std::vector<Size>>(sizes); }

}  // namespace tilewright
