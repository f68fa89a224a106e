// What each library has. Whatever one lacks or refuses, generic OpenCL takes.
#pragma once

#include "schedules/common/prologues.hpp"

namespace tilewright::schedules {

struct ScheduleLibrary {
  std::vector<ContractionTemplate> contractions;
  Schedule (*window)(const Problem&);
  WindowKernel default_window = nullptr;
};

ScheduleLibrary cpu_library();
ScheduleLibrary opencl_library();
ScheduleLibrary intel_gen9_library();
ScheduleLibrary mali_library();
ScheduleLibrary adreno_library();

/// For a workload whose anchor no library takes: its own schedules for the target, or else the generic
/// template. If it has some and none fits the device, that is an InputError. The user asked for them, so
/// nothing else takes their place.
Candidates stage_schedules(const Problem& problem);

/// Whether a user's operator has no schedule for the target, and little that the form would compute again and
/// again.
bool leaves_to_library(const te::Operator& op, ir::FormKind form, const Target& target);

}  // namespace tilewright::schedules
