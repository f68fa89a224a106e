// The flags for a model whose inputs are named as a language model's cache usually is.
#pragma once

#include "relay_lite/import/ports.hpp"

namespace tilewright::importers {

/// A sentence that offers --state and --shape. Empty unless there is such a cache.
std::string cache_advice(const std::vector<DeclaredInput>& inputs);

}  // namespace tilewright::importers
