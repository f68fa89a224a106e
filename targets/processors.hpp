// From LLVM's names for processors to what native code may use on them.
#pragma once

#include "schedules/target.hpp"

namespace tilewright {

// An unknown name is an InputError. Platforms and features are in Halide's words.

/// For -mtriple.
std::string platform_of(const std::string& triple);
/// For -mcpu.
std::vector<std::string> features_of(const std::string& platform, const std::string& processor);
/// For -mattr, which is a list such as "+fullfp16,-dotprod".
void apply_attributes(const std::string& attributes, CpuProfile& cpu);

/// Works out the vectors' width and number from the platform and the features.
void set_vector_unit(CpuProfile& cpu);

/// The processor that this program runs on.
CpuProfile host_cpu();

}  // namespace tilewright
