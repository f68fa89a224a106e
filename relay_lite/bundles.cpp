#include "relay_lite/bundles.hpp"

#include <algorithm>

#include "ir/role.hpp"

namespace tilewright {
namespace {

/// A thread has the registers of the largest map, and tests for each one. Phones feel that sooner.
constexpr size_t kMostMaps = 6, kMostMapsOnPhones = 4;
/// This leaves room for their sizes in the 256 bytes of arguments that every device has.
constexpr size_t kMostBuffers = 20;
/// Beside a map of more elements than these, in all and for each compute unit, a launch costs little.
constexpr int64_t kLargestMap = int64_t{1} << 18, kLargestShare = 8192;

/// A map that may have nothing to do is skipped then, so it needs a step of its own.
bool is_small_map(const Workload& workload, const Target& target) {
  const Graph& graph = workload.graph;
  const int64_t fewest = graph.type(graph.outputs()[0].value).sizes().product().least();
  return fewest > 0 && fewest <= std::max(kLargestMap, kLargestShare * target.device.compute_units) &&
         std::ranges::none_of(graph.nodes(), [&](const Node& node) {
           const ir::Role role = ir::role_of(graph, node);
           return role == ir::Role::Anchor || role == ir::Role::Procedure;
         });
}

bool meet(const std::vector<View>& some, const std::vector<View>& others) {
  return std::ranges::any_of(
      some, [&](const View& view) { return std::ranges::count(others, view.buffer, &View::buffer) > 0; });
}

size_t arguments_of(const Graph& graph) {
  const auto is_buffer = [](const Value& value) { return value.constant && !value.is_literal(); };
  return graph.inputs().size() + graph.outputs().size() + std::ranges::count_if(graph.values(), is_buffer);
}

}  // namespace

bool Bundler::has_room_for(const Bundle& next) const {
  if (!open_ || open_->end_step != placed_.steps.size() || open_->target != next.target) return false;
  const Graph &own = open_->workload.graph, &other = next.workload.graph;
  // Results in one buffer are parts of a Concat, and do not overlap. An image may be only one argument.
  const bool can_share_buffer = next.results[0].layout.image_width == 0;
  return open_->results.size() < (next.target->is_mobile() ? kMostMapsOnPhones : kMostMaps) &&
         arguments_of(own) + arguments_of(other) <= kMostBuffers &&
         uses_half(own, *next.target) == uses_half(other, *next.target) &&
         !meet(open_->results, next.operands) && (can_share_buffer || !meet(open_->results, next.results)) &&
         !meet(open_->operands, next.results);
}

void Bundler::place(Bundle bundle, const std::vector<Variant>& variants) {
  bundle.first_step = placed_.steps.size();
  placed_.add_kernel(variants, bundle.operands, bundle.results, *bundle.target);
  bundle.end_step = placed_.steps.size();
  open_ = std::move(bundle);
}

void Bundler::add_kernel(const Workload& workload, const std::vector<Variant>& variants,
                         const std::vector<View>& operands, const View& result, const Target& target) {
  if (!target.is_gpu() || target.opt_level < 3 || workload.shares_weights || !is_small_map(workload, target))
    return placed_.add_kernel(variants, operands, {result}, target);
  Bundle alone{workload, operands, {result}, &target};
  if (!has_room_for(alone)) return place(std::move(alone), variants);

  Bundle both = open_.value();
  both.workload = bundled(std::move(both.workload), workload);
  both.operands.insert(both.operands.end(), operands.begin(), operands.end());
  both.results.push_back(result);
  const std::vector<Variant> joint = chooser_.choose(both.workload, target);
  // A driver may have refused the bundle's kernel.
  if (!joint.back().selection.choice) return place(std::move(alone), variants);
  placed_.kernels.resize(placed_.kernels.size() - (both.end_step - both.first_step));
  placed_.steps.resize(both.first_step);
  place(std::move(both), joint);
}

}  // namespace tilewright
