// The names of primitives and of their kinds. Stored graphs hold these, so they never change.
#pragma once

#include <span>
#include <string_view>

#include "ops/primitives.hpp"

namespace tilewright::ops {

using Names = std::span<const std::string_view>;

/// In the order of Op's alternatives.
Names primitive_names();

// Each in the order of its enumeration.
Names names_of(UnaryKind);
Names names_of(BinaryKind);
Names names_of(PoolKind);
Names names_of(ReduceKind);
Names names_of(PadMode);
Names names_of(ScatterKind);

template <typename Kind>
std::string_view name_of(Kind kind) {
  return names_of(kind)[static_cast<size_t>(kind)];
}

}  // namespace tilewright::ops
