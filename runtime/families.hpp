// Who made a GPU, and of which generation it is, as far as its names tell.
#pragma once

#include "ops/libraries.hpp"
#include "runtime/device.hpp"

namespace tilewright {

/// The library that suits a device.
Library library_for(const DeviceProfile& device);

/// Each maker's are in the order of their age.
enum class GpuFamily {
  Other,
  Midgard,
  Bifrost,
  Valhall,
  MaliG610,
  Mali5th,
  Adreno5,
  Adreno6,
  Adreno7,
  Adreno8,
  Gen9,
  Gen12,
  Arc
};

/// For a device of another maker, such as a stand-in, it is the commonest family of the library `assumed`.
GpuFamily family_of(const DeviceProfile& device, Library assumed = Library::OpenCl);

}  // namespace tilewright
