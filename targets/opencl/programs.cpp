#include "targets/opencl/programs.hpp"

#include <fmt/format.h>

#include "core/files.hpp"
#include "core/hash.hpp"

namespace tilewright::targets {
namespace {

std::string name_for(std::string_view stem, const std::string& text) {
  return fmt::format("{}_{}", stem, hash_of(bytes_of(text)).substr(0, 16));
}

}  // namespace

void declare_shared(Source& source, int64_t bytes) {
  source.line(fmt::format("__local float8 shared[{}];", bytes / 32));
}

Program program_of(const Source& source, const std::string& attributes, const std::string& parameters,
                   const std::string& lines) {
  const auto text = [&](std::string_view name) {
    return fmt::format("{}__kernel {}\nvoid {}(\n    {}) {{\n{}}}\n", source.preamble(), attributes, name,
                       parameters, lines);
  };
  const std::string entry = name_for("kernel", text(""));
  return {Memory::Device, entry, text(entry)};
}

Callable callable_of(const Source& source, std::string parameters, const std::string& early_lines,
                     const std::string& late_lines) {
  // With that promise, a compiler could move a load to before the wait.
  constexpr std::string_view kRestrict = " restrict";
  for (size_t at = 0; (at = parameters.find(kRestrict, at)) != std::string::npos;)
    parameters.erase(at, kRestrict.size());
  const std::string lines = early_lines + "  await_turn(ended, earlier);\n" + late_lines;
  Callable callable{source.required(), name_for("member", parameters + lines)};
  callable.definitions.push_back(
      fmt::format("__attribute__((always_inline)) void {}(\n    {},\n    __local float8* shared, __local "
                  "uint* exchange, const int group,\n    __global uint* ended, const int earlier) {{\n{}}}",
                  callable.name, parameters, lines));
  return callable;
}

}  // namespace tilewright::targets
