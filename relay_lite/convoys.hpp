// Finds the launches that are worth a Convoy.
#pragma once

#include <span>

#include "runtime/package.hpp"
#include "targets/generator.hpp"

namespace tilewright {

/// Where the target's machine allows it, joins each run of short kernels. `codes` has the code of each of the
/// package's programs.
void add_convoys(Package& package, std::span<const targets::GeneratedKernel* const> codes,
                 const Target& target);

}  // namespace tilewright
