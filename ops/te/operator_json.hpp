// A user's operator within a stored graph.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>

#include "ops/te/operator.hpp"

namespace tilewright::te {

/// The names of the operator, its stages and their axes are all under this key, so that the rest says what
/// code it compiles to.
inline constexpr const char* kNamesKey = "names";

/// `write` and `read` deal with the primitives within expressions.
nlohmann::json operator_to_json(const Operator& op, const std::function<nlohmann::json(const Op&)>& write);

/// Rebuilds the operator through the checks that made it.
Operator operator_from_json(const nlohmann::json& json, const std::function<Op(const nlohmann::json&)>& read);

}  // namespace tilewright::te
