#include "ir/attention.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "ir/role.hpp"

namespace tilewright::ir {
namespace {

using ops::BinaryKind;

bool is_half_or_single(DType dtype) { return te::computed_as(dtype) == DType::Float32; }

/// The nodes that follow from one anchor, up to the next.
class Stretch {
 public:
  Stretch(const Graph& graph, const Node& anchor) : graph_(graph), values_{anchor.outputs[0]} {
    for (const Node& node : graph.nodes()) {
      if (role_of(graph, node) == Role::Anchor || followers(node) == 0) continue;
      nodes_.push_back(&node);
      values_.insert(node.outputs[0]);
    }
  }

  /// Whether each element keeps its row and its place in it, and only `end` leaves the stretch.
  bool leads_to(ValueId end) const {
    const Sizes shape = graph_.type(end).sizes();
    const auto is_alike = [&](ValueId value) {
      const Sizes own = graph_.type(value).sizes();
      return !own.empty() && own.back() == shape.back() && own.product() == shape.product();
    };
    const auto keeps_places = [&](const Node* node) {
      return role_of(graph_, *node) == Role::Elementwise || is_any_of<ops::Reshape>(node->op);
    };
    return *values_.rbegin() == end && std::ranges::all_of(values_, is_alike) &&
           std::ranges::all_of(nodes_, keeps_places);
  }

  /// See AttentionNodes::shows_masks.
  bool shows_masks() const {
    const auto is_mask = [&](const Node* node) {
      return is_any_of<ops::Select>(node->op) || is_kind<ops::Binary>(*node, BinaryKind::Add);
    };
    return std::ranges::any_of(nodes_, is_mask) && std::ranges::all_of(nodes_, [&](const Node* node) {
             const bool scales =
                 std::ranges::any_of(node->inputs, [&](ValueId input) { return is_number(input); });
             return followers(*node) == 1 && is_half_or_single(graph_.type(node->outputs[0]).dtype) &&
                    (is_mask(node) || is_any_of<ops::Cast, ops::Reshape>(node->op) ||
                     is_kind<ops::Unary>(*node, ops::UnaryKind::Tanh) ||
                     (scales && is_kind<ops::Binary>(*node, BinaryKind::Mul)) ||
                     (is_kind<ops::Binary>(*node, BinaryKind::Div) && is_number(node->inputs[1])));
           });
  }

  /// Whether it multiplies each row of a softmax by one factor. Such a row is all NaN or has none.
  bool scales_rows() const {
    const auto is_weight = [&](ValueId value) {
      return values_.contains(value) && is_half_or_single(graph_.type(value).dtype);
    };
    const auto is_uniform = [&](ValueId value) {
      const TensorType& type = graph_.type(value);
      return values_.contains(value) ? type.dtype == DType::Bool
                                     : type.shape.empty() || type.shape.back() == 1;
    };
    const auto is_zero = [&](ValueId value) {
      return is_number(value) && graph_.value(value).constant->to_doubles()[0] == 0;
    };
    return std::ranges::all_of(nodes_, [&](const Node* node) {
      const std::vector<ValueId>& in = node->inputs;
      if (is_any_of<ops::Select>(node->op))
        return is_uniform(in[0]) &&
               ((is_weight(in[1]) && is_zero(in[2])) || (is_zero(in[1]) && is_weight(in[2])));
      if (is_kind<ops::Binary>(*node, BinaryKind::Mul))
        return (is_weight(in[0]) && is_uniform(in[1])) || (is_uniform(in[0]) && is_weight(in[1]));
      return is_weight(in[0]) &&
             (is_kind<ops::Unary>(*node, ops::UnaryKind::IsNan) ||
              (is_any_of<ops::Cast, ops::Reshape>(node->op) && is_weight(node->outputs[0])));
    });
  }

 private:
  int64_t followers(const Node& node) const {
    return std::ranges::count_if(node.inputs, [&](ValueId input) { return values_.contains(input); });
  }

  bool is_number(ValueId value) const { return graph_.value(value).is_literal(); }

  const Graph& graph_;
  std::set<ValueId> values_;
  std::vector<const Node*> nodes_;
};

/// All but the last `count` extents of a value.
Sizes leading(const Graph& graph, ValueId value, int count) {
  const Sizes shape = graph.type(value).sizes();
  return {shape.begin(), shape.end() - count};
}

bool follows(const Graph& graph, ValueId value, const Node& node) {
  std::set<ValueId> reached = {node.outputs[0]};
  for (const Node& later : graph.nodes()) {
    if (std::ranges::any_of(later.inputs, [&](ValueId input) { return reached.contains(input); }))
      reached.insert(later.outputs[0]);
  }
  return reached.contains(value);
}

}  // namespace

std::optional<AttentionNodes> find_attention(const Graph& graph) {
  std::vector<const Node*> anchors;
  for (const Node& node : graph.nodes()) {
    if (role_of(graph, node) == Role::Anchor) anchors.push_back(&node);
  }
  if (anchors.size() != 3) return std::nullopt;
  const Node &scores = *anchors[0], &softmax = *anchors[1], &output = *anchors[2];
  const auto* op = std::get_if<ops::Softmax>(&softmax.op);
  if (!is_any_of<ops::MatMul>(scores.op) || !is_any_of<ops::MatMul>(output.op) || op == nullptr ||
      op->logarithm || op->axis + 1 != graph.type(softmax.inputs[0]).rank())
    return std::nullopt;

  const auto is_head = [&](ValueId value) {
    const TensorType& type = graph.type(value);
    return is_half_or_single(type.dtype) && type.shape.back() != kDynamic && type.shape.back() <= kWidestHead;
  };
  const auto rows_of = [&](const Node& product) {
    const Sizes rows = leading(graph, product.outputs[0], 1);
    return std::pair(rows.product(), rows.back());
  };
  const Stretch before(graph, scores), after(graph, softmax);
  const bool fits = is_head(scores.inputs[0]) && is_head(output.outputs[0]) &&
                    is_half_or_single(graph.type(softmax.inputs[0]).dtype) &&
                    rows_of(scores) == rows_of(output) &&
                    leading(graph, output.inputs[0], 1) == leading(graph, output.outputs[0], 1) &&
                    before.leads_to(softmax.inputs[0]) && after.leads_to(output.inputs[0]) &&
                    after.scales_rows() && !follows(graph, output.inputs[1], scores);
  if (!fits) return std::nullopt;
  return AttentionNodes{&scores, &softmax, &output, before.shows_masks()};
}

Attention as_attention(Operands& operands, const AttentionNodes& nodes) {
  const Graph& graph = operands.graph();
  const Node &scores = *nodes.scores, &output = *nodes.output;
  const Sizes shape = graph.type(scores.outputs[0]).sizes();
  Attention a{leading(graph, scores.outputs[0], 2).product(),
              shape.end()[-2],
              shape.back(),
              static_cast<int>(graph.type(scores.inputs[0]).shape.back()),
              static_cast<int>(graph.type(output.outputs[0]).shape.back()),
              nodes.shows_masks};

  const auto operand = [&](const Node& product, size_t input) -> Attention::Operand {
    return [&operands, value = product.inputs[input], own = leading(graph, product.inputs[input], 2),
            batches = leading(graph, product.outputs[0], 2)](const Expr& batch, const Expr& row,
                                                             const Expr& column) {
      Coordinates at = unflatten(batch, batches);
      for (size_t axis = 0; axis < at.size(); ++axis) {
        if (own[axis] == 1) at[axis] = 0;
      }
      at.insert(at.end(), {row, column});
      return operands.at(value, at);
    };
  };
  a.query = operand(scores, 0);
  a.key = [transposed = operand(scores, 1)](const Expr& batch, const Expr& key, const Expr& k) {
    return transposed(batch, k, key);
  };
  a.value = operand(output, 1);

  // Reshapes may group the rows in any way.
  const auto place = [&graph, queries = a.queries](ValueId value, const Expr& batch, const Expr& query,
                                                   const Expr& last) {
    const Sizes rows = leading(graph, value, 1);
    const bool keeps_queries = !rows.empty() && rows.back() == queries;
    Coordinates at =
        keeps_queries ? unflatten(batch, leading(graph, value, 2)) : unflatten(batch * queries + query, rows);
    if (keeps_queries) at.push_back(query);
    at.push_back(last);
    return at;
  };
  a.score = [=, &operands](const Expr& sum, const Expr& batch, const Expr& query, const Expr& key) {
    const ValueId value = nodes.softmax->inputs[0];
    return operands.after(*nodes.scores, sum, value, place(value, batch, query, key));
  };
  a.finish = [=, &operands](const Expr& sum, const Expr& total, const Expr& batch, const Expr& query,
                            const Expr& w) {
    const ValueId weights = nodes.output->inputs[0];
    Expr result = multiply(sum, apply(BinaryKind::Div, 1.0F, total));
    if (weights != nodes.softmax->outputs[0]) {
      // What becomes of a weight of 1, or of NaN in a row that has no softmax.
      const Expr one = Halide::select(less(0.0F, total), 1.0F,
                                      literal(total.type(), std::numeric_limits<double>::quiet_NaN()));
      const Expr factor = operands.after(*nodes.softmax, one, weights, place(weights, batch, query, 0));
      result = Halide::select(apply(BinaryKind::Equal, factor, 0.0F), 0.0F, multiply(result, factor));
    }
    return operands.finish(place(nodes.output->outputs[0], batch, query, w), result);
  };
  return a;
}

Attention part_sizes(Attention whole, int parts) {
  whole.batches *= parts;
  whole.keys = ceil_div(whole.keys, parts);
  return whole;
}

std::pair<Attention, Map> split_keys(Operands& operands, const Attention& whole, int parts) {
  Attention part = part_sizes(whole, parts);
  const Size rows = part.batches * whole.queries;
  const int sums = operands.add_scratch(DType::Float32, rows * whole.width),
            statistics = operands.add_scratch(DType::Float32, rows * 2);
  const auto row_of = [=](const Expr& batch, const Expr& query, const Expr& index) {
    return (batch * whole.queries + query) * parts + index;
  };
  const auto key_of = [=, share = part.keys](const Expr& batch, const Expr& key) {
    return batch % parts * share + key;
  };
  // The last parts may reach past the keys.
  const auto near_key = [=](const Expr& batch, const Expr& key) {
    return at_most(key_of(batch, key), whole.keys - 1);
  };

  part.query = [=](const Expr& batch, const Expr& query, const Expr& k) {
    return whole.query(batch / parts, query, k);
  };
  part.key = [=](const Expr& batch, const Expr& key, const Expr& k) {
    return whole.key(batch / parts, near_key(batch, key), k);
  };
  part.value = [=](const Expr& batch, const Expr& key, const Expr& w) {
    return whole.value(batch / parts, near_key(batch, key), w);
  };
  part.score = [=](const Expr& sum, const Expr& batch, const Expr& query, const Expr& key) {
    return Halide::select(key_of(batch, key) < whole.keys,
                          whole.score(sum, batch / parts, query, near_key(batch, key)), masked_score());
  };
  part.finish = [=, &operands](const Expr& sum, const Expr&, const Expr& batch, const Expr& query,
                               const Expr& w) {
    return operands.store(sums, row_of(batch / parts, query, batch % parts) * whole.width + w, sum);
  };
  part.finish_row = [=, &operands](const Expr& top, const Expr& total, const Expr& batch, const Expr& query) {
    const Expr row = row_of(batch / parts, query, batch % parts);
    return std::vector{operands.store(statistics, row * 2, top),
                       operands.store(statistics, row * 2 + 1, total)};
  };

  const auto join = [=, &operands](const Expr& w, const Expr& row) {
    const Coordinates at = unflatten(row, {whole.batches, whole.queries});
    const auto statistic = [&](int index, int which) {
      return operands.load(statistics, (row * parts + index) * 2 + which);
    };
    Expr top = statistic(0, 0), sum = 0.0F, total = 0.0F;
    for (int index = 1; index < parts; ++index) top = Halide::max(top, statistic(index, 0));
    for (int index = 0; index < parts; ++index) {
      const Expr fade = weight_of(statistic(index, 0), top);
      sum = add(sum, multiply(fade, operands.load(sums, (row * parts + index) * whole.width + w)));
      total = add(total, multiply(fade, statistic(index, 1)));
    }
    return whole.finish(sum, total, at[0], at[1], w);
  };
  return {part, Map{.columns = whole.width, .rows = whole.batches * whole.queries, .element = join}};
}

Expr first_top() { return std::numeric_limits<float>::lowest(); }

Expr masked_score() { return literal(Halide::Float(32), -std::numeric_limits<double>::infinity()); }

}  // namespace tilewright::ir
