// The schedule libraries. Target strings, tuning records and users' schedules all take their names from here.
#pragma once

#include <array>
#include <string_view>

namespace tilewright {

enum class Library { Reference, Cpu, OpenCl, IntelGen9, Mali, Adreno };

inline constexpr std::array<std::string_view, 6> kLibraryNames = {"reference",  "cpu",  "opencl",
                                                                  "intel_gen9", "mali", "adreno"};

inline std::string_view to_string(Library library) { return kLibraryNames.at(static_cast<size_t>(library)); }

}  // namespace tilewright
