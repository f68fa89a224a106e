#include "relay_lite/passes/half_range.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "ir/role.hpp"

namespace tilewright::passes {
namespace {

using ir::is_kind;
using ops::BinaryKind;
using ops::UnaryKind;
using Marks = std::vector<bool>;
using NodeTest = std::function<bool(const Node&)>;

constexpr double kLargestHalf = 65504;
/// A few of these added together overflow.
constexpr double kHuge = kLargestHalf / 8;
/// From here on half has steps of 1/4, which would swamp the scores that are added to a mask.
constexpr double kCoarse = 256;

bool is_contraction(const Node& node) {
  return is_any_of<ops::Conv, ops::ConvTranspose, ops::MatMul>(node.op);
}

bool is_sum(const Node& node) {
  using enum ops::ReduceKind;
  return is_kind<ops::Reduce>(node, Sum, Mean, Product) || is_any_of<ops::Cumulate>(node.op);
}

/// Whether the result may be as large as the operands.
bool keeps_range(const Node& node) {
  using enum UnaryKind;
  return !is_contraction(node) && !is_any_of<ops::Softmax, ops::Normalize>(node.op) &&
         !is_kind<ops::Unary>(node, Sign, Log, Sigmoid, Erf, Tanh, Sin, Cos, Atan);
}

class Analysis {
 public:
  explicit Analysis(const Graph& graph) : graph_(graph) {}

  WideValues run() const {
    const Marks huge = after(large_values(kHuge), keeps_range);
    const Marks norms = either(insides_of_norms(&Analysis::is_product, keeps_range),
                               insides_of_norms(&Analysis::is_square, [](const Node& node) {
                                 return keeps_range(node) || is_contraction(node);
                               }));
    const Marks overflowing = either(huge, norms);
    const Marks large = large_values(kCoarse);
    WideValues wide{either(either(overflowing, exponents(large)), either(statistics(), tables()))};
    for (const Node& node : graph_.nodes()) {
      const auto overflows = [&](ValueId value) {
        return graph_.value(value).constant ? reaches(value, kLargestHalf, kLargestHalf) : overflowing[value];
      };
      const ValueId result = node.outputs[0];
      const bool is_wide = is_contraction(node) ? std::ranges::any_of(node.inputs, overflows) || norms[result]
                                                : large[result] && wide.values[result];
      if (!is_wide) continue;
      for (const Layer& layer : node.layers) wide.layers.push_back(layer.name);
    }
    return wide;
  }

 private:
  bool is_real(ValueId value) const { return is_float(graph_.type(value).dtype); }
  bool is_computed(ValueId value) const { return is_real(value) && !graph_.value(value).constant; }

  /// Whether the value is a constant with a finite element below -`low` or above `high`.
  bool reaches(ValueId value, double low, double high) const {
    const std::optional<Tensor>& constant = graph_.value(value).constant;
    if (!constant || constant->dtype() != DType::Float32) return false;
    return std::ranges::any_of(constant->values<float>(),
                               [&](float x) { return (x < -low || x > high) && std::isfinite(x); });
  }

  static Marks either(Marks a, const Marks& b) {
    for (size_t value = 0; value < a.size(); ++value) a[value] = a[value] || b[value];
    return a;
  }

  static Marks both(Marks a, const Marks& b) {
    for (size_t value = 0; value < a.size(); ++value) a[value] = a[value] && b[value];
    return a;
  }

  Marks results_of(const NodeTest& test) const {
    Marks marks(graph_.values().size());
    for (const Node& node : graph_.nodes()) marks[node.outputs[0]] = is_real(node.outputs[0]) && test(node);
    return marks;
  }

  /// Spreads the marks forwards through the nodes that pass them on.
  Marks after(Marks marks, const NodeTest& passes) const {
    for (const Node& node : graph_.nodes()) {
      if (std::ranges::none_of(node.inputs, [&](ValueId input) { return marks[input]; }) || !passes(node))
        continue;
      for (const ValueId output : node.outputs) marks[output] = is_real(output);
    }
    return marks;
  }

  /// The same backwards, from the inputs that `starts` picks.
  Marks before(const std::function<bool(const Node&, size_t input)>& starts, const NodeTest& passes) const {
    Marks marks(graph_.values().size());
    for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
      const bool is_passed = marks[node->outputs[0]] && passes(*node);
      for (size_t input = 0; input < node->inputs.size(); ++input) {
        if (is_computed(node->inputs[input]) && (is_passed || starts(*node, input)))
          marks[node->inputs[input]] = true;
      }
    }
    return marks;
  }

  /// The results that a constant beyond `bound` can make as large as itself. A clip's limits and a divisor
  /// cannot.
  Marks large_values(double bound) const {
    return results_of([&](const Node& node) {
      if (!keeps_range(node)) return false;
      const double low = is_kind<ops::Binary>(node, BinaryKind::Max) ? HUGE_VAL : bound;
      const double high = is_kind<ops::Binary>(node, BinaryKind::Min) ? HUGE_VAL : bound;
      const size_t count = is_kind<ops::Binary>(node, BinaryKind::Div) ? 1 : node.inputs.size();
      return std::ranges::any_of(std::span(node.inputs).first(count),
                                 [&](ValueId input) { return reaches(input, low, high); });
    });
  }

  /// An exponent or an angle needs an absolute precision, whatever its size.
  Marks exponents(const Marks& large) const {
    Marks given = either(large, results_of([&](const Node& node) {
                           return is_any_of<ops::Cast>(node.op) && !is_real(node.inputs[0]);
                         }));
    for (const Port& input : graph_.inputs()) given[input.value] = is_real(input.value);
    const auto reads = [](const Node& node, size_t) {
      return is_any_of<ops::Softmax>(node.op) ||
             is_kind<ops::Unary>(node, UnaryKind::Exp, UnaryKind::Sin, UnaryKind::Cos);
    };
    return both(after(given, keeps_range), before(reads, keeps_range));
  }

  bool is_square(const Node& node) const {
    return is_kind<ops::Binary>(node, BinaryKind::Pow) ||
           (is_kind<ops::Binary>(node, BinaryKind::Mul) && node.inputs[0] == node.inputs[1]);
  }

  bool is_product(const Node& node) const {
    const bool multiplies = is_kind<ops::Binary>(node, BinaryKind::Mul) || is_any_of<ops::MatMul>(node.op);
    return is_square(node) || is_kind<ops::Unary>(node, UnaryKind::Exp) ||
           (multiplies && is_computed(node.inputs[0]) && is_computed(node.inputs[1]));
  }

  /// From the last product of that kind before a root, a logarithm or a division, up to there.
  Marks insides_of_norms(bool (Analysis::*starts)(const Node&) const, const NodeTest& passes) const {
    const NodeTest is_start = std::bind_front(starts, this);
    const auto shrinks = [&](const Node& node, size_t input) {
      if (is_kind<ops::Binary>(node, BinaryKind::Div)) return input == 1;
      if (is_kind<ops::Unary>(node, UnaryKind::Sqrt, UnaryKind::Log)) return true;
      if (!is_kind<ops::Binary>(node, BinaryKind::Pow) || input != 0) return false;
      const std::optional<Tensor>& exponent = graph_.value(node.inputs[1]).constant;
      return !exponent || std::ranges::any_of(exponent->to_doubles(), [](double power) { return power < 1; });
    };
    // A mask or a weight may multiply the squares before they are summed.
    const auto goes_back = [&](const Node& node) {
      const bool ends =
          is_square(node) || is_kind<ops::Unary>(node, UnaryKind::Exp) || is_any_of<ops::MatMul>(node.op);
      return passes(node) && !(is_start(node) && (ends || !is_weighted_square(node)));
    };
    return both(after(results_of(is_start), passes), before(shrinks, goes_back));
  }

  bool is_weighted_square(const Node& product) const {
    return std::ranges::any_of(product.inputs, [&](ValueId input) {
      const int producer = graph_.value(input).producer;
      return producer >= 0 && is_square(graph_.nodes()[producer]);
    });
  }

  /// What follows from extents alone, and would be a constant if they were fixed.
  Marks tables() const {
    Marks marks(graph_.values().size());
    for (const Node& node : graph_.nodes())
      marks[node.outputs[0]] = std::ranges::all_of(
          node.inputs, [&](ValueId input) { return marks[input] || graph_.value(input).constant; });
    return both(marks, results_of(keeps_range));
  }

  /// They are few, so float32 costs nothing. A mean that only goes on to a layer is an activation like any
  /// other.
  Marks statistics() const {
    Marks marks = results_of(is_sum);
    for (const Node& node : graph_.nodes()) {
      const auto is_marked = [&](ValueId input) { return marks[input]; };
      const auto is_other = [&](ValueId input) { return is_computed(input) && !marks[input]; };
      if (keeps_range(node) && std::ranges::any_of(node.inputs, is_marked) &&
          std::ranges::none_of(node.inputs, is_other))
        marks[node.outputs[0]] = is_real(node.outputs[0]);
    }
    const auto is_arithmetic = [](const Node& node, size_t) {
      return is_any_of<ops::Binary, ops::Unary, ops::Select>(node.op);
    };
    return both(marks, before(is_arithmetic, keeps_range));
  }

  const Graph& graph_;
};

}  // namespace

WideValues find_wide_values(const Graph& graph) { return Analysis(graph).run(); }

}  // namespace tilewright::passes
