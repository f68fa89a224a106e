// Where a term came from, for the builder's functions that look through earlier nodes.
#pragma once

#include <optional>
#include <utility>

#include "relay_lite/builder.hpp"

namespace tilewright::build {

/// The primitive that made `term` and that primitive's first input, if it was a `Primitive`.
template <typename Primitive>
std::optional<std::pair<Primitive, Term>> made_by(Term term) {
  const Graph& graph = term.builder().graph();
  const int producer = graph.value(term.id()).producer;
  const auto* op = producer < 0 ? nullptr : std::get_if<Primitive>(&graph.nodes()[producer].op);
  if (!op) return std::nullopt;
  return std::pair(*op, Term(term.builder(), graph.nodes()[producer].inputs[0]));
}

/// What `x` was dequantised from, if one scale serves all of it. Moving those integers instead of `x` keeps a
/// later convolution an integer one.
inline std::optional<QuantizedTerm> uniformly_quantized(Term x) {
  const std::optional<QuantizedTerm> source = x.builder().quantized_source(x);
  return source && source->quantization.scale.rank() == 0 && source->quantization.zero_point.rank() == 0
             ? source
             : std::nullopt;
}

}  // namespace tilewright::build
