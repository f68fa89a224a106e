// The keywords that `compile`, `check` and `tune` share.
#pragma once

#include <nanobind/stl/variant.h>

#include "api/tilewright.hpp"
#include "python/casters.hpp"

namespace tilewright::python {

using Arrays = std::map<std::string, nb::object>;

/// An unknown keyword, or a value of the wrong type, is a TypeError.
CompileOptions compile_options(const nb::kwargs& keywords);

/// An OpenCL device is given by its index or by a part of its name.
using DeviceSelector = std::variant<std::string, int>;
std::string selector_text(const DeviceSelector& device);

}  // namespace tilewright::python
