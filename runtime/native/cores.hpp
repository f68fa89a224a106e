// A phone's cores differ in speed, and a launch is as slow as its slowest thread.
#pragma once

#include <cstdint>
#include <vector>

namespace tilewright {

/// Of the Arm cores that this thread may run on, the numbers of all but the slowest kind. Empty where they
/// are alike, or where only one would be left.
std::vector<int> fast_cores();

/// The same choice among cores with these speeds, as positions.
std::vector<int> fast_among(const std::vector<int64_t>& speeds);

/// As many as there are fast cores, or else cores.
int usual_threads();

/// Keeps the calling thread to these cores, if the system allows it.
void keep_to(const std::vector<int>& cores);

}  // namespace tilewright
