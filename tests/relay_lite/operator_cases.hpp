// The one list of small graphs that every target, opt level, precision and knob space is tested on.
#pragma once

#include <functional>
#include <ostream>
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
  /// Whether the libraries schedule it in ways of their own.
  bool heavy = false;
  std::function<Example()> make;
};

inline void PrintTo(const OperatorCase& operator_case, std::ostream* stream) {
  *stream << operator_case.name;
}

const std::vector<OperatorCase>& operator_cases();

/// Uniform in [low, high), and the same each time.
Tensor seeded(const TensorType& type, double low = -1, double high = 1, unsigned seed = 1);

}  // namespace tilewright::testing
