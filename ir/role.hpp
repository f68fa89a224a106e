// Which kind of algorithm each primitive has. Fusion and the choice of schedule both go by this.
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
  /// A sum of products that is a matrix multiplication at heart.
  Contraction,
  /// Pooling and depthwise convolution.
  Window,
  /// Reductions along whole axes, and what is built from them.
  Rows,
  /// A user's operator, which brings its own algorithm.
  Custom,
  /// No algorithm: it runs on the reference.
  Opaque,
};

Role role_of(const Graph& graph, const Node& node);

/// True for the roles that loop over a reduction. A workload's last such node is its anchor. The only other
/// that it may have is a small depthwise convolution, which is inlined where the anchor reads it.
inline bool is_anchor(Role role) {
  return role == Role::Contraction || role == Role::Window || role == Role::Rows || role == Role::Custom;
}

/// The anchor of a workload's graph, or null.
const Node* find_anchor(const Graph& graph);

}  // namespace tilewright::ir
