// Which instructions LLVM may use for a processor.
#pragma once

#include <Halide.h>

#include <filesystem>

#include "schedules/target.hpp"

namespace tilewright::targets {

Halide::Target halide_target(const CpuProfile& cpu);

/// Halide offers VNNI only together with all else that Zen 4 has. For another processor with VNNI, a function
/// that `has_dots` is compiled as for Zen 4 and its listing is read. If that has an instruction which the
/// processor lacks, it does without VNNI.
void write_object(const Halide::Internal::LoweredFunc& function, const CpuProfile& cpu, bool has_dots,
                  const std::filesystem::path& path);

}  // namespace tilewright::targets
