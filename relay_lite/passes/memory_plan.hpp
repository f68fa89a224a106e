// Lets buffers that are never alive together share memory.
#pragma once

#include "runtime/package.hpp"

namespace tilewright::passes {

/// Sets the pool and offset of each buffer. A buffer lives from the first step that touches it to the last.
/// The model's inputs and outputs get a pool each, so that callers can bind their own memory.
void plan_memory(Package& package);

}  // namespace tilewright::passes
