// Halves and bytes as 32-bit words, which kernels move without converting them.
#pragma once

#include <optional>
#include <string>

#include "ir/indexing.hpp"

namespace tilewright::ir {

/// The name under which a buffer is read as words.
inline std::string words_name(const std::string& buffer) { return buffer + ".words"; }

/// A uint32.
Expr word_of(const std::string& buffer, const Expr& address);

/// The word of two floats as one load, if they are neighbouring halves in a buffer, perhaps under one
/// condition.
std::optional<Expr> stored_word(const Expr& low, const Expr& high);

}  // namespace tilewright::ir
