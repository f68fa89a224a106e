// Makes a quantised graph of one in floats.
#pragma once

#include <set>

#include "relay_lite/quantize/layers.hpp"

namespace tilewright::quantize {

/// What a layer's input has been seen to hold. It always includes 0.
struct Interval {
  float low = 0, high = 0;
};

class Quantizer {
 public:
  /// `ranges` are by layer. With Mode::Int8, one that has none gets 8-bit weights alone.
  Quantizer(Mode mode, std::map<std::string, Interval> ranges) : mode(mode), ranges(std::move(ranges)) {}

  /// With all its entry points. The layers of these names stay as they are.
  Graph quantized(const Graph& graph, const std::set<std::string>& kept);

  /// One entry point, with each layer in both forms. A further bool input for each name, called
  /// `switch_name`, picks the quantised one.
  Graph with_switches(const Graph& graph);
  static std::string switch_name(const std::string& layer) { return "quantise " + layer; }

  /// Each is worked out once.
  const Rounded& rounded(const Tensor& weights, const Candidate& layer);

  Mode mode;
  std::map<std::string, Interval> ranges;

 private:
  std::map<std::tuple<const std::byte*, Shape, Shape, int>, std::pair<Tensor, Rounded>> rounded_;
};

}  // namespace tilewright::quantize
