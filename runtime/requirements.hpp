// What a package needs of a machine, checked before anything is built or launched.
#pragma once

#include <optional>
#include <string>

#include "core/error.hpp"
#include "runtime/package.hpp"

namespace tilewright {

/// A step needs more than the device, or a kernel as the driver built it, can give.
class LimitError : public DeviceError {
 public:
  struct Limit {
    /// OpenCL's name for it, such as "CL_KERNEL_WORK_GROUP_SIZE", or an extension's.
    std::string name;
    /// Both 0 for an extension.
    int64_t needed = 0, available = 0;
  };

  /// `step` is an index into Package::steps, or nothing if the package as a whole is too large.
  LimitError(const Package& package, std::optional<size_t> step, Limit limit, std::string_view device);
  LimitError(std::string_view message, std::optional<size_t> step, Limit limit)
      : DeviceError("{}", message), step(step), limit(std::move(limit)) {}

  std::optional<size_t> step;
  Limit limit;
};

bool uses_opencl(const Package& package);

/// Whether kernels for this device may use the extension.
bool compiles_extension(const DeviceProfile& device, std::string_view extension);

/// Throws a LimitError for the first limit or extension that the device lacks.
void check_device_limits(const Package& package, const DeviceProfile& device);

/// Throws a DeviceError if this processor cannot run the package's native code.
void check_processor(const Package& package);

}  // namespace tilewright
