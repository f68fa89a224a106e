// The parts of the module `tilewright._core`.
#pragma once

#include "python/casters.hpp"

namespace tilewright::python {

/// GraphBuilder and Term. The operators go into the submodule `ops`.
void bind_builder(nb::module_& module);

/// The submodule `te`.
void bind_tensor_expressions(nb::module_& module);

void bind_session(nb::module_& module);

/// `tune` and the tuning records.
void bind_tuning(nb::module_& module);

}  // namespace tilewright::python
