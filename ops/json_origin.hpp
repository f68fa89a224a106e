// An Origin in JSON, as fields of the graph or the entry point that it belongs to. Include it from sources
// only.
#pragma once

#include <nlohmann/json.hpp>

#include "ops/graph.hpp"

namespace tilewright {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TfliteOrigin, hash, bytes, anchor, anchor_offset, anchor_is_name, tensors)

inline void write_origin(const Origin& origin, nlohmann::json& json) {
  if (!origin.entry.empty()) json["entry"] = origin.entry;
  if (!origin.notes.empty()) json["notes"] = origin.notes;
  if (origin.tflite) json["tflite"] = *origin.tflite;
}

inline Origin read_origin(const nlohmann::json& json) {
  return {json.value("entry", ""), json.value("notes", std::vector<std::string>()),
          json.contains("tflite") ? std::optional(json["tflite"].get<TfliteOrigin>()) : std::nullopt};
}

}  // namespace tilewright
