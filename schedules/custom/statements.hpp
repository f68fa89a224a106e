// A planned kernel as Halide statements.
//
// Halide's front half is left out: the plan has settled every bound, and its loops come out in the form that
// the back ends take, with one loop over blocks and each phase between barriers in a loop over threads.
#pragma once

#include "schedules/custom/kernel_plan.hpp"

namespace tilewright::schedules::custom {

ir::Kernel build_kernel(const KernelPlan& plan, const Memory& memory, const Target& target);

}  // namespace tilewright::schedules::custom
