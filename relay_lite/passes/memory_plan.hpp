// Lets buffers that are never alive together share memory.
#pragma once

#include "runtime/package.hpp"

namespace tilewright::passes {

/// Sets the pool and offset of each buffer. A buffer lives from the first step that touches it to the last.
/// States get a pool each. So do the model's inputs and outputs, so that callers can bind their own memory.
void plan_memory(Package& package);

}  // namespace tilewright::passes
