// How each primitive takes part in fusion.
#pragma once

#include "ops/graph.hpp"

namespace tilewright::ir {

enum class Role {
  /// Each output element needs the same element of each input.
  Elementwise,
  /// Only rearranges its input, so that strides can often stand for it.
  View,
  /// Each output element needs a few input elements from elsewhere.
  Movement,
  /// Its definition decides a kernel's loops, as that of a reduction or of a user's operator does.
  Anchor,
  /// Its elements are made one after another, as by a scatter or a running sum. It is a kernel by itself.
  Procedure,
  /// No definition: it runs on the reference.
  Opaque,
};

Role role_of(const Graph& graph, const Node& node);

/// Whether the node is that primitive, and of one of these kinds.
template <typename Primitive, typename... Kinds>
bool is_kind(const Node& node, Kinds... kinds) {
  const auto* op = std::get_if<Primitive>(&node.op);
  return op != nullptr && ((op->kind == kinds) || ...);
}

/// Whether it is a built-in reduction along whole axes.
inline bool reduces_rows(const Op& op) {
  return is_any_of<ops::Reduce, ops::ArgReduce, ops::Softmax, ops::Normalize>(op);
}

/// Whether it is a Reshape that leaves the last axis as it is.
bool regroups_rows(const Graph& graph, const Node& node);

/// The last anchor of a workload's graph, or null. The others that it may have are a small depthwise
/// convolution before a pointwise one or a pointwise one before it, more reductions along the same rows, a
/// norm before a product, or the rest of an attention.
const Node* find_anchor(const Graph& graph);

}  // namespace tilewright::ir
