// An OpenCL layer that misbehaves as drivers do, and keeps count. Name the library in OPENCL_LAYERS.
//
// A test in the same process steers it through `fault_layer()`. For another process, each field of Faults is
// read from the environment: FAULT_CALL, FAULT_SKIP_LAUNCH and so on.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

namespace tilewright {

struct Faults {
  /// This call fails at its `first` use, counting from 0, and at `count` uses in all.
  std::string call;
  int64_t first = 0, count = INT64_MAX;
  /// One word of each program's source is replaced by another.
  std::string find, put;
  /// Built kernels take work-groups of at most this many.
  int64_t group_limit = 0;
  /// A launch fails when this many have not been waited for.
  int64_t queue_limit = 0;
  // The kernels whose source has this word...
  /// ...are accepted and never run;
  std::string skip;
  /// ...are aborted by the device, which only their events report;
  std::string abort;
  /// ...take the process down.
  std::string crash;
  /// Event times read zero.
  int64_t zero_timer = 0;
  /// The number of work-items of each launch is appended to this file.
  std::string log;
  /// Every device says that it is a GPU, and only the kernels whose source has this word report private
  /// memory.
  std::string spill;
};

struct FaultLayer {
  std::mutex mutex;
  bool is_installed = false;
  Faults faults;
  /// By call, failed ones included.
  std::map<std::string, int64_t> uses;
  /// The references that the program holds to each object.
  std::map<const void*, int> references;
  /// Calls that named an object to which the program held no reference.
  int64_t stale_uses = 0;
};

}  // namespace tilewright

tilewright::FaultLayer& fault_layer();
