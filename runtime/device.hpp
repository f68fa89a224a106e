// What a device is and can do.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright {

enum class DeviceKind { Gpu, Cpu, Other };

/// An OpenCL device's identity and limits, as it reports them. Sizes are in bytes.
struct DeviceProfile {
  std::string platform_name, device_name, device_vendor, device_version, driver_version;
  DeviceKind kind = DeviceKind::Gpu;
  int64_t compute_units = 1;
  int64_t max_work_group_size = 64;
  std::array<int64_t, 3> max_work_item_sizes = {64, 64, 64};
  int64_t local_mem_size = 16384;
  /// False where local memory is only a part of global memory, as on Mali.
  bool dedicated_local_mem = true;
  int64_t max_alloc = int64_t{128} << 20;
  int64_t global_mem = int64_t{512} << 20;
  int64_t base_address_alignment_bits = 1024;
  /// In texels; 0 where the device has no images.
  int64_t image2d_max_width = 0, image2d_max_height = 0;
  int64_t max_parameter_size = 1024;
  int64_t max_constant_buffer = 65536;
  /// The widths that intel_reqd_sub_group_size accepts.
  std::vector<int64_t> subgroup_sizes;
  std::vector<std::string> extensions;
  /// The major number of an NVIDIA GPU's compute capability, and 0 for any other device.
  int64_t compute_capability = 0;

  /// True for a profile that stands for a device which is not here. Its timings are another device's.
  bool simulated = false;
  /// The fields whose values are cautious guesses, and were not reported by the device.
  std::vector<std::string> assumed;

  bool has_extension(std::string_view name) const;
  bool operator==(const DeviceProfile&) const = default;
};

/// The OpenCL devices of all platforms, in a fixed order. Empty where there is no driver.
std::vector<DeviceProfile> list_devices();

/// Where there are none: what is wrong with the drivers that are installed. Empty if there is no sign of one.
std::string why_no_devices();

/// The position in `devices` of the one that `selector` names, by index or by a part of its name. An empty
/// selector picks the best: a GPU before anything else. A selector that matches none is an InputError, and an
/// empty list a DeviceError.
size_t select_device(const std::vector<DeviceProfile>& devices, std::string_view selector);

}  // namespace tilewright
