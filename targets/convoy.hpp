// The kernel of a Convoy.
#pragma once

#include "targets/generator.hpp"

namespace tilewright::targets {

struct ConvoyMember {
  const GeneratedKernel* code;
  /// Its buffers, as positions among the convoy's.
  std::vector<int> arguments;
};

/// `is_constant` has an entry for each of its buffers. A thread gets at most `registers`.
Program convoy_program(const std::vector<ConvoyMember>& members, const std::vector<bool>& is_constant,
                       int registers);

}  // namespace tilewright::targets
