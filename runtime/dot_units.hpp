// The instructions with which a GPU multiplies four bytes by four and adds the products to an int32, one row
// for each.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "runtime/device.hpp"

namespace tilewright {

struct DotUnit {
  /// Of the functions that kernels call. See ir::dot_call.
  std::string_view name;
  /// What a compiler that knows it defines.
  std::string_view macro;
  /// OpenCL C that returns the new `total` for the words `a` and `b`, of which the second has signed bytes.
  /// {0} is "u" or nothing, and {1} is "u" or "s", as the first's are unsigned or signed.
  std::string_view body;
  bool takes_unsigned = true;

  bool is_extension() const { return macro.starts_with("cl_"); }
};

/// Drivers offer it only to OpenCL C 3.0.
inline constexpr DotUnit kKhronosDot = {"khr_dot", "cl_khr_integer_dot_product",
                                        "return total + dot_4x8packed_{1}s_int(a, b);"};
/// The equivalent of all, for any device. Floats hold four such products exactly, and GPUs multiply them
/// fastest.
inline constexpr DotUnit kPlainDot = {
    "plain_dot", "",
    "const float4 x = convert_float4(as_{0}char4(a)), y = convert_float4(as_char4(b));\n"
    "  return total + (int)dot(x, y);"};

inline constexpr std::array kDotUnits = {
    kKhronosDot,
    DotUnit{"arm_dot_acc", "cl_arm_integer_dot_product_accumulate_int8",
            "return arm_dot_acc(as_char4(a), as_char4(b), total);", false},
    DotUnit{"arm_dot", "cl_arm_integer_dot_product_int8", "return total + arm_dot(as_char4(a), as_char4(b));",
            false},
    DotUnit{"nvidia_dot", "__NV_CL_C_VERSION",
            R"(asm("dp4a.{1}32.s32 %0, %1, %2, %0;" : "+r"(total) : "r"(a), "r"(b)); return total;)"},
    kPlainDot,
};

/// The first that the device has.
inline const DotUnit& dot_unit_of(const DeviceProfile& device) {
  return *std::ranges::find_if(kDotUnits, [&](const DotUnit& unit) {
    if (unit.name == kKhronosDot.name && !device.device_version.starts_with("OpenCL 3")) return false;
    return unit.is_extension() ? device.has_extension(unit.macro)
                               : unit.macro.empty() || device.compute_capability >= 7;
  });
}

}  // namespace tilewright
