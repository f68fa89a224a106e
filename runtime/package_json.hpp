// One variant of a package in JSON, with its tensors apart. Include it from sources only.
#pragma once

#include <functional>

#include "runtime/json.hpp"
#include "runtime/package.hpp"

namespace tilewright {

/// One gives the JSON that stands for a tensor, and the other gives the tensor back.
using Store = std::function<Json(const Tensor&)>;
using Fetch = std::function<Tensor(const Json&)>;

Json variant_to_json(const Package& package, const Store& store);

/// Leaves recipes to be followed. `copy` fetches what a session keeps on the host beside a device, so that
/// the rest can be freed once the device has its weights.
Package variant_from_json(const Json& json, const Fetch& tensor, const Fetch& copy);

}  // namespace tilewright
