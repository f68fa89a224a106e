// What faulty_builder does to the candidates after the first.
#pragma once

#include <cstdlib>
#include <string>
#include <vector>

#include "autotune/record.hpp"
#include "autotune/scratch_folder.hpp"

namespace tilewright {

struct Fault {
  /// Takes the place of the kernel's body. {} stands for the output's parameter.
  std::string body;
  TrialStatus status;
};

inline const std::vector<Fault> kFaults = {
    {"((__global float*){})[get_global_id(0) % 1536] = 1.0f;", TrialStatus::Wrong},
    {"", TrialStatus::Wrong},
    {"((volatile __global float*){})[(long)1 << 44] = 1.0f;", TrialStatus::Crashed},
    {"for (;;) *(volatile __global float*){} = 1.0f;", TrialStatus::TimedOut},
    {"this is not OpenCL C", TrialStatus::Failed},
};

/// The program to tune with. `kind` is "lowering" or "kernels", and it counts its builds in the folder.
inline std::filesystem::path faulty_builder(const char* kind, const ScratchFolder& folder) {
  setenv("FAULTS", kind, 1);
  setenv("FAULTS_FOLDER", (folder / "").c_str(), 1);
  return FAULTY_BUILDER;
}

}  // namespace tilewright
