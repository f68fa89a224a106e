// The few kernels that serve one workload over the ranges of its sizes.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "targets/selection.hpp"

namespace tilewright {

struct Variant {
  /// Its symbols are typical of the sizes that it is for.
  Workload workload;
  /// As Step::conditions.
  Sizes conditions;
  Selection selection;
};

/// Remembers its answers, as a model has many workloads that are alike.
class VariantChooser {
 public:
  /// `choices` may be null.
  explicit VariantChooser(ChoiceSource* choices) : choices_(choices) {}

  /// The sizes that a run of the graph may have, for the workloads that follow.
  void sample(const Graph& graph);

  /// From the one for the largest sizes down to one that is right at any. If that one has no choice, the
  /// target cannot take the workload. Which variants there are does not depend on the tuning records.
  std::vector<Variant> choose(const Workload& workload, const Target& target);

  /// A variant, apart from the workload that it is of.
  struct Plan {
    SizeValues typical;
    Sizes conditions;
    std::vector<SizeValues> samples;
    Selection selection;
  };

 private:
  ChoiceSource* choices_;
  std::vector<SizeValues> samples_;
  std::map<std::string, std::vector<Plan>> plans_;
};

}  // namespace tilewright
