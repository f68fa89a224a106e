#include "relay_lite/passes/share_kernels.hpp"

#include <map>
#include <set>

#include "targets/generator.hpp"

namespace tilewright::passes {
namespace {

/// A few programs cost little, and a constant offset is free in each of them.
constexpr size_t kMostUnshared = 4;
/// With the most buffers, these fill the 256 bytes of arguments that every device has.
constexpr size_t kMostScalars = 8;
/// Offsets move by multiples of this, so that vectors stay aligned.
constexpr int64_t kOffsetUnit = 16;

/// Takes the whole units out of the tensor's offset, and returns how many they were.
int32_t take_units(Layout& layout) {
  const int64_t units =
      layout.image_width == 0 && layout.offset.is_fixed() && layout.offset.fixed() < INT32_MAX / 4
          ? layout.offset.fixed() / kOffsetUnit
          : 0;
  layout.offset -= units * kOffsetUnit;
  return static_cast<int32_t>(units);
}

/// Kernels that are equal but for their offsets.
struct Family {
  std::vector<PlacedGraph::Kernel*> members;
  /// For each tensor, the units by which it starts further on.
  std::set<std::vector<int32_t>> variants;
};

}  // namespace

PlacedGraph share_kernels(PlacedGraph placed) {
  std::map<std::string, Family> families;
  for (PlacedGraph::Kernel& kernel : placed.kernels) {
    Workload moved = kernel.workload;
    std::vector<int32_t> units;
    for (Layout* layout : moved.layouts()) units.push_back(take_units(*layout));
    Family& family = families[targets::code_key(moved, *kernel.target, kernel.choice)];
    family.members.push_back(&kernel);
    family.variants.insert(units);
  }
  for (const auto& [key, family] : families) {
    const std::vector<int32_t>& first = *family.variants.begin();
    std::set<int> varying;
    for (const std::vector<int32_t>& units : family.variants) {
      for (int position = 0; position < std::ssize(units); ++position) {
        if (units[position] != first[position]) varying.insert(position);
      }
    }
    if (family.variants.size() <= kMostUnshared || varying.size() > kMostScalars) continue;
    for (PlacedGraph::Kernel* kernel : family.members) {
      for (const int position : varying) {
        const Symbol units{"#offset" + std::to_string(position), 0, INT32_MAX / 4 / kOffsetUnit};
        Layout& layout = *kernel->workload.layouts()[position];
        kernel->offsets[units.name] = take_units(layout);
        layout.offset += Size(units) * kOffsetUnit;
      }
    }
  }
  return placed;
}

}  // namespace tilewright::passes
