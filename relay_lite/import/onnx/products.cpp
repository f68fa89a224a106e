// Matrix products and Einsum.
#include <algorithm>
#include <cctype>
#include <cmath>

#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

/// The MatMul primitive widens int16, as quantised products need.
Term product(Term a, Term b, Term bias = {}) { return cast(matmul(a, b, bias), a.dtype()); }

/// A tensor with a label per axis. An ellipsis' axes have the labels 1, 2, ..., counted from its end.
struct Labelled {
  Term term;
  std::string labels;
};

bool holds(const std::string& labels, char label) { return labels.find(label) != std::string::npos; }

std::string parse_labels(const std::string& text, int64_t ellipsis_rank) {
  std::string labels;
  for (size_t index = 0; index < text.size(); ++index) {
    if (text.compare(index, 3, "...") == 0) {
      for (int64_t axis = ellipsis_rank; axis > 0; --axis) labels += static_cast<char>(axis);
      index += 2;
    } else if (std::isalpha(static_cast<unsigned char>(text[index]))) {
      labels += text[index];
    } else {
      throw InputError("the equation has the bad term \"{}\"", text);
    }
  }
  return labels;
}

Term arranged(const Labelled& x, const std::string& labels) {
  Integers permutation;
  for (const char label : labels) {
    if (!holds(x.labels, label)) throw InputError("no input has the output's label '{}'", label);
    permutation.push_back(static_cast<int64_t>(x.labels.find(label)));
  }
  return transpose(x.term, permutation);
}

/// Takes the diagonal over each repeated label, and sums over the labels that are not `needed`.
Labelled simplified(Labelled x, const std::string& needed) {
  for (int64_t axis = std::ssize(x.labels) - 1; axis >= 0; --axis) {
    const auto first = static_cast<int64_t>(x.labels.find(x.labels[axis]));
    if (first != axis) {
      Sizes shape = x.term.sizes();
      if (shape[first] != shape[axis]) throw InputError("the label '{}' has two extents", x.labels[axis]);
      const Term diagonal = align(iota(x.term.builder(), x.term.size(first)), first, x.term.rank());
      shape[axis] = 1;
      x.term = squeeze(gather_elements(x.term, broadcast(diagonal, shape), axis), {axis});
    } else if (!holds(needed, x.labels[axis])) {
      x.term = sum(x.term, {axis}, false);
    } else {
      continue;
    }
    x.labels.erase(axis, 1);
  }
  return x;
}

/// One batched matrix product, which sums the shared labels that are not `needed`.
Labelled contract(const Labelled& a, const Labelled& b, const std::string& needed) {
  std::string batch, rows, summed, columns;
  for (const char label : a.labels)
    (!holds(b.labels, label) ? rows : (holds(needed, label) ? batch : summed)) += label;
  for (const char label : b.labels) {
    if (!holds(a.labels, label)) columns += label;
  }
  GraphBuilder& builder = a.term.builder();
  const auto extents = [&](const Labelled& x, const std::string& labels) {
    Integers axes;
    for (const char label : labels) axes.push_back(static_cast<int64_t>(x.labels.find(label)));
    return gather(shape_of(x.term), builder.integers(axes), 0);
  };
  const auto count = [](Term lengths) { return reduce(ops::ReduceKind::Product, lengths, {0}); };
  // An extent of 1 broadcasts.
  const auto shared = [&](const std::string& labels) {
    const Term own = extents(a, labels);
    Sizes sizes = builder.sizes_in(own);
    const Sizes others = builder.sizes_in(extents(b, labels));
    if (!sizes.is_known() || !others.is_known()) return select(equal(own, 1), extents(b, labels), own);
    std::ranges::transform(sizes, others, sizes.begin(),
                           [](const Size& size, const Size& other) { return size == 1 ? other : size; });
    return builder.sizes(sizes);
  };
  const auto matrices = [&](const Labelled& x, const std::string& free) {
    const Term whole = broadcast_as(arranged(x, batch + free + summed), shared(summed));
    return reshape_as(whole, concat({extents(x, batch), count(extents(x, free)), count(shared(summed))}, 0));
  };
  const Term result = product(matrices(a, rows), move_axis(matrices(b, columns), -1, -2));
  return {reshape_as(result, concat({shared(batch), extents(a, rows), extents(b, columns)}, 0)),
          batch + rows + columns};
}

Outputs convert_einsum(const Call& call) {
  std::string equation = call.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string rest = equation.substr(0, arrow) + ",";
  std::vector<Labelled> operands;
  std::string all;
  int64_t ellipsis_rank = 0;
  for (const Term& term : call.inputs()) {
    const std::string text = rest.substr(0, rest.find(','));
    if (rest.empty()) throw InputError("the equation \"{}\" has too few terms", equation);
    rest.erase(0, text.size() + 1);
    const int64_t unnamed = term.rank() - std::ssize(parse_labels(text, 0));
    operands.push_back({term, parse_labels(text, unnamed)});
    if (std::ssize(operands.back().labels) != term.rank())
      throw InputError("the term \"{}\" does not suit {}", text, to_string(term.type()));
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
    all += operands.back().labels;
  }
  if (!rest.empty()) throw InputError("the equation \"{}\" has too many terms", equation);

  std::string output =
      parse_labels(arrow == std::string::npos ? "..." : equation.substr(arrow + 2), ellipsis_rank);
  for (char label = 'A'; arrow == std::string::npos && label <= 'z'; ++label) {
    if (std::ranges::count(all, label) == 1) output += label;
  }
  Labelled result;
  for (const Labelled& operand : operands) {
    all.erase(0, operand.labels.size());
    const Labelled next = simplified(operand, output + all + result.labels);
    result = result.term ? contract(result, next, output + all) : next;
  }
  return arranged(result, output);
}

}  // namespace

Term general_product(const Call& call) {
  // Old exporters leave out the Flatten before a fully connected layer.
  const auto matrix = [&](size_t index, std::string_view transposed) {
    if (call[index].rank() != 2 && call.opset() >= 7)
      throw InputError("expected a matrix, got {}", to_string(call[index].type()));
    const Term term = call[index].rank() == 2 ? call[index] : flatten(call[index], 1);
    return call.flag(transposed) ? transpose(term, {1, 0}) : term;
  };
  const Term a = matrix(0, "transA");
  const Term b = matrix(1, "transB");
  const double alpha = call.number("alpha", 1);
  const double beta = call.number("beta", 1);
  if (!is_float(a.dtype()) && (alpha != std::trunc(alpha) || beta != std::trunc(beta))) {
    const Term scaled = cast(product(a, b), DType::Float64) * alpha;
    return cast(call.optional(2) ? scaled + cast(call[2], DType::Float64) * beta : scaled, a.dtype());
  }
  const Term bias = call.optional(2) && beta != 0 ? call[2] * beta : Term();
  if (alpha == 1) return product(a, b, bias);
  return bias ? product(a, b) * alpha + bias : product(a, b) * alpha;
}

Operators product_operators() {
  return {
      {"Einsum", convert_einsum},
      {"Gemm", [](const Call& call) -> Outputs { return general_product(call); }},
      {"MatMul", [](const Call& call) -> Outputs { return product(call[0], call[1]); }},
  };
}

}  // namespace tilewright::importers::onnx
