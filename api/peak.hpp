// How much arithmetic a device can do when it does nothing else. Both figures are fp32 GFLOP/s.
#pragma once

#include "rpc/runner.hpp"

namespace tilewright {

/// Of this machine's processor.
double measure_processor_peak(int threads);

/// Of an OpenCL device. It replaces the runner's package.
double measure_opencl_peak(const DeviceProfile& device, Runner& runner, const SessionOptions& options);

}  // namespace tilewright
