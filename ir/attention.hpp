// A product, a softmax along its rows and a second product, as one algorithm that need not keep the scores.
#pragma once

#include <functional>
#include <optional>

#include "ir/elementwise.hpp"
#include "ir/map.hpp"
#include "ir/operands.hpp"

namespace tilewright::ir {

/// A kernel holds whole rows of the three operands, which may be at most this long.
inline constexpr int kWidestHead = 256;

struct AttentionNodes {
  const Node *scores, *softmax, *output;
  /// Whether a score that is hugely negative for a sum of 0 is so for any sum, as under an added mask.
  bool shows_masks;
};

/// Of a graph that has these three anchors alone. Any elementwise work may stand before the softmax. What
/// stands after it must scale or clear whole rows, as the handling of a query that sees no key does.
std::optional<AttentionNodes> find_attention(const Graph& graph);

/// output[batch, query, w] = the sum over keys of softmax(score)[key] * value(batch, key, w), where a score
/// comes from the sum over k of query(batch, query, k) * key(batch, key, k). All is computed in float32.
/// Every index must be in range.
struct Attention {
  using Operand = std::function<Expr(const Expr& batch, const Expr& row, const Expr& column)>;

  /// Each head is a batch.
  Size batches = 1, queries = 1, keys = 1;
  int depth = 1, width = 1;
  bool shows_masks = false;
  Operand query, key, value;
  std::function<Expr(const Expr& sum, const Expr& batch, const Expr& query, const Expr& key)> score;
  /// With e = exp(score - top) for any one `top`, `total` is the sum of e, and `sum` that of e * value.
  std::function<Store(const Expr& sum, const Expr& total, const Expr& batch, const Expr& query,
                      const Expr& w)>
      finish;
  /// Set for a part of the keys, where a row's top and its total must be stored too.
  std::function<std::vector<Store>(const Expr& top, const Expr& total, const Expr& batch, const Expr& query)>
      finish_row;
};

Attention as_attention(Operands& operands, const AttentionNodes& nodes);

/// An attention whose batches are the `parts` of each one's keys. It has only the sizes.
Attention part_sizes(Attention whole, int parts);
/// The same in full, with its results in scratch, and the map that joins them.
std::pair<Attention, Map> split_keys(Operands& operands, const Attention& whole, int parts);

// A softmax in steps keeps the top score so far. That starts finite, so that a row that is all masked sums to
// 0 and gives NaN at the end, as Softmax does. A NaN need not become the top, as it reaches the total.
Expr first_top();
Expr masked_score();
inline Expr higher(const Expr& top, const Expr& score) {
  return Halide::select(less(top, score), score, top);
}
inline Expr weight_of(const Expr& score, const Expr& top) {
  return apply(ops::UnaryKind::Exp, subtract(score, top));
}

}  // namespace tilewright::ir
