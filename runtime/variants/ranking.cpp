#include "runtime/variants/ranking.hpp"

#include <algorithm>

#include "runtime/families.hpp"
#include "runtime/gpu.hpp"
#include "runtime/requirements.hpp"

namespace tilewright {
namespace {

enum class Fit { NoGpu, Maker, AnyGpu, Foreign };

struct Ranked : RankedVariant {
  Fit fit = Fit::NoGpu;
  /// Between the families, where the maker is the same.
  int distance = 0;
};

Library library_of(const Package& variant) {
  const auto* name = std::ranges::find(kLibraryNames, variant.target.substr(0, variant.target.find(',')));
  return name == kLibraryNames.end() ? Library::OpenCl : static_cast<Library>(name - kLibraryNames.begin());
}

void compare_devices(const DeviceProfile& made_for, const DeviceProfile& device, Ranked& ranked) {
  constexpr int kNewer = 100;
  const Library library = library_of(*ranked.variant);
  const std::string& name = device.device_name;
  ranked.fit = Fit::Maker;
  ranked.drawback = fmt::format("another is nearer to {}", name);
  if (made_for.device_name == name && made_for.device_version == device.device_version) {
    ranked.distance = -1;
    ranked.merit = fmt::format("it was compiled for {}", name);
  } else if (device.kind == DeviceKind::Gpu && library == Library::OpenCl) {
    ranked.fit = Fit::AnyGpu;
    ranked.merit = fmt::format("it is for any GPU, and {} can run it", name);
  } else if (device.kind == DeviceKind::Gpu && library == library_for(device)) {
    const int age = static_cast<int>(family_of(device)) - static_cast<int>(family_of(made_for, library));
    // Kernels for an older family ask for less, so they go before those for a newer one.
    ranked.distance = age >= 0 ? age : kNewer - age;
    ranked.merit = age == 0 ? fmt::format("it is for the family of {}", name)
                            : fmt::format("it is for the maker of {}, though for another generation", name);
  } else {
    ranked.fit = Fit::Foreign;
    ranked.merit = fmt::format("{} can run it, though it was made for another device", name);
    ranked.drawback = fmt::format("it is not made for {}", name);
  }
}

Ranked assess(const Package& variant, const SessionOptions& options) {
  Ranked ranked;
  ranked.variant = &variant;
  ranked.merit = "this processor can run it";
  try {
    check_processor(variant);
    if (!uses_opencl(variant)) return ranked;
    const DeviceProfile device = gpu_for(variant, options);
    compare_devices(variant.device.value_or(DeviceProfile()), options.simulate.value_or(device), ranked);
    ranked.device = device;
  } catch (const DeviceError& error) {
    ranked.obstacle = ranked.drawback = error.what();
  }
  return ranked;
}

}  // namespace

std::vector<RankedVariant> rank_variants(const std::vector<Package>& variants,
                                         const SessionOptions& options) {
  std::vector<Ranked> all, own;
  for (const Package& variant : variants) {
    if (all.emplace_back(assess(variant, options)).fit == Fit::Maker) own.push_back(all.back());
  }
  std::ranges::stable_sort(own, {}, &Ranked::distance);
  auto nearest = own.begin();
  for (Ranked& ranked : all) {
    if (ranked.fit == Fit::Maker) ranked = *nearest++;
  }
  const bool is_served = !own.empty() || std::ranges::count(all, Fit::AnyGpu, &Ranked::fit) > 0;
  std::ranges::stable_partition(all, [&](const Ranked& ranked) {
    if (ranked.fit != Fit::Foreign || !ranked.device) return true;
    return !is_served &&
           (options.simulate.value_or(*ranked.device).kind == DeviceKind::Gpu || !options.device.empty());
  });
  return {all.begin(), all.end()};
}

}  // namespace tilewright
