// Runs of a model in floats on the user's samples, and of other graphs against those.
#pragma once

#include "relay_lite/quantize/rewrite.hpp"
#include "runtime/session.hpp"

namespace tilewright {

struct SampleError {
  /// As Comparison::error, of the worst output. For integers it is the share that differ, and for another
  /// shape 1.
  double largest = 0;
  /// The squared errors as a share of the squared values, summed over the outputs. Those of several layers
  /// add up.
  double noise = 0;
  size_t worst_sample = 0;
};

class SampleRuns {
 public:
  /// Finds the range of what each of `layers` reads, too. A sample that the graph does not take, or that has
  /// a NaN, is an InputError.
  SampleRuns(const Graph& graph, const std::map<int, quantize::Candidate>& layers,
             const std::vector<TensorMap>& samples);

  /// One entry point, for this machine's CPU.
  static Session compile(Graph graph);

  /// On every sample, or on just one. `more` are further inputs.
  SampleError error_of(Session& session, const TensorMap& more = {}, std::optional<size_t> only = {}) const;

  std::map<std::string, quantize::Interval> ranges;

 private:
  const std::vector<TensorMap>& samples_;
  std::vector<TensorMap> expected_;
};

}  // namespace tilewright
