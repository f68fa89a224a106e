// Packages with a variant for each of several devices.
#pragma once

#include "api/compiler.hpp"

namespace tilewright {

/// One for each of CompileOptions::variants, or just one for `target` if there are none.
std::vector<Compiler> compilers_for(std::string_view target, const CompileOptions& options);

/// Names the packages by CompileOptions::variants, and makes one of them, in which they share their weights.
Package join_variants(std::vector<Package> variants, const CompileOptions& options);

}  // namespace tilewright
