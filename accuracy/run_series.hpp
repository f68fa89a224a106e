// The runs that a check makes, with what the reference gives for each.
#pragma once

#include "accuracy/inputs.hpp"
#include "accuracy/tolerance.hpp"
#include "core/error.hpp"
#include "rpc/runner.hpp"

namespace tilewright {

/// Seeded inputs prove nothing.
struct NothingFinite : InputError {
  using InputError::InputError;
};

struct CheckedRun {
  /// A position among the graph's entry points.
  size_t entry = 0;
  /// What the caller gives. `all` has the states too, before and after.
  TensorMap given;
  Example all;
  /// The seed, which is all that the inputs' shapes do not say.
  SizeValues sizes;
  /// For messages, such as `run 2, "x" 1x7`. Empty where there is only one run to speak of.
  std::string occasion;
  std::map<Precision, std::vector<OutputRule>> rules;

  /// As a session takes it: empty for the default.
  std::string entry_name(const Graph& model) const {
    return entry == 0 ? "" : entries_of(model)[entry]->origin.entry;
  }
};

/// So many runs show whether a state is both kept and added to.
inline constexpr int kStateSteps = 3;

/// `graph` is the run's entry point. There is one rule for each of its outputs.
std::vector<OutputRule> rules_of(const Graph& graph, const CheckedRun& run, Precision precision);

std::vector<Tensor> in_order(const std::vector<Port>& ports, const TensorMap& tensors);

/// Adds the states to the outputs, under the names that they have in the graph.
TensorMap with_states(const Graph& graph, TensorMap outputs, const TensorMap& states);
TensorMap run_with_states(const Graph& graph, const TensorMap& inputs, Runner& runner);

/// Runs of one session, from its start.
class RunSeries {
 public:
  /// These are an InputError if the reference refuses the run.
  void add(const Graph& graph, size_t entry, TensorMap inputs);
  void add_seeded(const Graph& graph, size_t entry, uint64_t seed, Reach reach);

  /// The rules of one of the runs. The rounded reference keeps its own states from run to run, as a session
  /// does.
  const std::vector<OutputRule>& rules_for(const Graph& graph, size_t run, Precision precision);

  std::vector<CheckedRun> runs;

 private:
  TensorMap states_for(const Graph& entry) const;
  SizeValues next_seed() const;
  void keep(const Graph& graph, size_t entry, Example example);

  /// By name, those that the runs so far have left.
  TensorMap states_;
};

}  // namespace tilewright
