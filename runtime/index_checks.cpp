#include "runtime/index_checks.hpp"

#include "core/error.hpp"

namespace tilewright {
namespace {

void check_range(std::span<const int64_t> indices, int64_t extent, const Layer& owner) {
  for (const int64_t index : indices) {
    if (index < -extent || index >= extent)
      throw InputError("{}: index {} is out of range for an extent of {}", to_string(owner), index, extent);
  }
}

}  // namespace

void check_indices(const NamedView& input, const Tensor& tensor) {
  if (input.indexed_extent > 0)
    check_range(tensor.to_integers(), input.indexed_extent, {input.name, "input"});
}

void check_indices(const Step& step, const Tensor& indices, const SizeValues& sizes) {
  std::span<const int64_t> rest = indices.values<int64_t>();
  for (const IndexCheck& check : step.checks) {
    const auto count = std::min<size_t>(check.count.evaluate(sizes), rest.size());
    if (check.among.evaluate(sizes) > 0)
      check_range(rest.first(count), check.extent.evaluate(sizes), check.layer);
    rest = rest.subspan(count);
  }
}

}  // namespace tilewright
