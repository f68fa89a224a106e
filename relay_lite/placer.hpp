// Places one entry point, or one loop's body. Only the placement's own sources include it.
#pragma once

#include <set>
#include <unordered_map>

#include "relay_lite/bundles.hpp"
#include "relay_lite/passes/layouts.hpp"
#include "relay_lite/placed_graph.hpp"
#include "relay_lite/prepared_graph.hpp"

namespace tilewright {

/// What all the parts of a model share.
struct Placement {
  std::span<Target> targets;
  VariantChooser chooser;
  /// Whether several entry points may use one constant.
  bool shares_weights = false;
  PlacedGraph placed;

  /// A device cannot hold what is larger than its largest buffer, so that goes to a later target.
  Memory home_of(const TensorType& type) const {
    return type.is_bounded() && type.largest().bytes() <= targets[0].device.max_alloc ? memory_of(targets[0])
                                                                                      : Memory::Host;
  }
};

class Placer {
 public:
  Placer(Placement& placement, PreparedGraph prepared);

  /// `source` is the entry point as it was written. See entry_placement.cpp.
  Entry place_entry(const Graph& source, std::span<const int64_t> checked_inputs);

 private:
  using Arrangement = passes::Arrangement;
  using Group = passes::Group;

  /// Where a value is to lie: the buffer of a Concat, a state, or what a loop keeps from trip to trip.
  struct Whole {
    View view;
    const Target* target;
  };

  // placement.cpp
  /// The inputs have their views already.
  void place_groups();
  void place_check();
  const Node& last_node(const Group& group) const { return graph_.nodes()[group.nodes.back()]; }
  bool is_output(ValueId value) const { return !readers_[value].empty() && readers_[value].back() < 0; }
  template <typename Predicate>
  bool has_reader(ValueId value, Predicate predicate) const;
  bool place_as_view(const Group& group);
  /// Whether the group is a reshape that needs a copy, and the kernel that comes next can make that as it
  /// loads.
  bool joins_next(const Group& group, const Group& next) const;
  /// Completes a Concat whose parts are large, or some of which are in place already.
  bool place_as_parts(const Group& group);
  void place_as_step(const Group& group);
  /// The Concat in whose buffer this value may lie.
  const Node* enclosing_concat(ValueId value) const;
  bool stores_half(ValueId value, const Target& target) const;
  Arrangement arrangement_of(const Workload& workload, ValueId value, const Target& target) const;
  Arrangement whole_arrangement(const Node& concat, const Arrangement& part, const Target& target) const;
  /// Where a kernel on `target` is to write the value, and the value whose buffer that is: its own, or that
  /// of a Concat of which it is a part.
  std::pair<Layout, ValueId> destination(ValueId value, const Arrangement& arrangement,
                                         const Target& target) const;
  /// Makes the buffers that `destination` spoke of.
  View allocate(ValueId value, const Arrangement& arrangement, const Target& target);
  /// A constant gets its buffer here.
  View view_of(ValueId value);
  /// The value, where kernels of that memory can read it.
  View view_in(ValueId value, Memory memory);
  std::vector<Layout> input_layouts(const std::vector<ValueId>& inputs, const Target& target) const;

  /// It also settles whether the workload shares its weights.
  std::vector<Variant> variants_of(Workload& workload, const Target& target, bool is_tied = false);
  /// These do nothing if it lies there already.
  void copy(ValueId value, const View& to, const std::vector<Layer>& layers);
  void copy(const View& from, const View& to, const std::vector<Layer>& layers);
  void add_copy(Workload workload, std::vector<View> sources, const View& to);
  std::string why_opaque(const Node& node) const;

  // entry_placement.cpp
  /// Where the graph appends to a state, or scatters into it, has it do so in the state's own buffer.
  void update_in_place(ValueId before, ValueId after);
  bool is_in_state(const View& view) const;
  /// The same tensor in a buffer of its own.
  View set_aside(const View& view, const Layer& layer);

  // loop_placement.cpp
  bool place_as_loop(const Group& group);
  /// Places this graph as a loop's body. Each output with a destination is left there.
  void place_body(const std::vector<View>& arguments, const std::vector<std::optional<View>>& destinations,
                  const std::vector<Layer>& layers);

  Placement& placement_;
  PlacedGraph& placed_;
  Bundler bundler_;
  std::span<const Target> targets_;
  PreparedGraph prepared_;
  const Graph& graph_;
  int opt_level_;
  std::vector<std::vector<int>> readers_;
  /// By node. The result of any other is never stored.
  std::vector<bool> ends_group_;
  /// The lookups and products that share a table.
  std::set<const Node*> tied_;
  std::unordered_map<ValueId, View> views_, transferred_;
  std::unordered_map<ValueId, Whole> wholes_;
  /// Whether the indices are checked as soon as they are known, and not last.
  bool checks_early_ = false;
};

}  // namespace tilewright
