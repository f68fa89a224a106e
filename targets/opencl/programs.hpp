// Puts the lines of a kernel into a function: its own kernel, or one that a convoy calls.
#pragma once

#include "targets/generator.hpp"
#include "targets/opencl/source.hpp"

namespace tilewright::targets {

/// Declares `shared`, the kernel's one block of local memory.
void declare_shared(Source& source, int64_t bytes);

/// The kernel with these lines, after all that the source requires. Its name is a hash of it.
Program program_of(const Source& source, const std::string& attributes, const std::string& parameters,
                   const std::string& lines);

/// The lines may use `shared`, `exchange` and `group`, and declare none of them. It awaits its turn between
/// the early lines and the late ones.
Callable callable_of(const Source& source, std::string parameters, const std::string& early_lines,
                     const std::string& late_lines);

}  // namespace tilewright::targets
