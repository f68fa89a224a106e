// The one list of small graphs that every target, opt level, precision and knob space is tested on.
#pragma once

#include <functional>

#include <string>
#include <vector>

#include "ops/graph.hpp"

namespace tilewright::testing {

struct Example {
  Graph graph;
  TensorMap inputs;
};

struct OperatorCase {
  std::string name;

  std::function<Example()> make;
};

const std::vector<OperatorCase>& operator_cases();

/// Uniform in [low, high), and the same each time.
Tensor seeded(const TensorType& type, double low = -1, double high = 1, unsigned seed = 1);

}  // namespace tilewright::testing
