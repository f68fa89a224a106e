#include "relay_lite/builder/known_elements.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "ops/interpreter.hpp"
#include "ops/live_sizes.hpp"

namespace tilewright::build {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;
using Elements = std::vector<KnownElement>;

/// Fractions finer than this are not followed.
constexpr int64_t kLargestDenominator = 1 << 20;

/// Whether a live size is sure to be held without wrapping or rounding. Kernels take sizes as int32.
bool is_held_by(const Size& size, DType dtype) {
  const int64_t reach = dtype == DType::Float16   ? 1 << 11
                        : dtype == DType::Float32 ? 1 << 24
                        : size_of(dtype) >= 4     ? INT32_MAX
                                                  : (1 << (8 * size_of(dtype) - 1)) - 1;
  const bool is_unsigned =
      dtype == DType::UInt8 || dtype == DType::UInt16 || dtype == DType::UInt32 || dtype == DType::UInt64;
  return size.least() >= (is_unsigned ? 0 : -reach) && size.most() <= reach;
}

KnownElement fraction(const Size& numerator, int64_t denominator, DType dtype) {
  if (!numerator.is_known() || denominator > kLargestDenominator) return {};
  const int64_t common = std::gcd(numerator.divisor(), denominator);
  KnownElement element{numerator / common, denominator / common};
  if (!is_held_by(element.numerator, dtype)) return {};
  element.is_exact = std::has_single_bit(static_cast<uint64_t>(element.denominator));
  if (is_float(dtype) && element.is_exact && element.numerator.is_fixed())
    element.real = static_cast<double>(element.numerator.fixed()) / static_cast<double>(element.denominator);
  return element;
}

KnownElement real_element(double value) {
  const double scaled = value * kLargestDenominator;
  KnownElement element = std::abs(value) < INT32_MAX && scaled == std::trunc(scaled)
                             ? fraction(static_cast<int64_t>(scaled), kLargestDenominator, DType::Float64)
                             : KnownElement();
  element.real = value;
  return element;
}

Tensor scalar_of(const KnownElement& element, DType dtype) {
  return element.real ? Tensor::filled({dtype, {}}, *element.real)
                      : Tensor::from<int64_t>({}, {element.numerator.fixed()}).cast(dtype);
}

KnownElement flag(const Size& value) {
  return {.numerator = value, .margins = {value}, .margins_decide = true};
}
KnownElement above_zero(const Size& margin) {
  return margin.is_known()
             ? KnownElement{.numerator = is_positive(margin), .margins = {margin}, .margins_decide = true}
             : KnownElement();
}
Size is_zero(const Size& size) { return 1 - is_positive(size) - is_positive(-size); }

Size truncated(const Size& a, const Size& b) {
  return b.least() >= 0 ? max(a, 0) / b - max(-a, 0) / b : Size::unknown();
}

KnownElement both(const KnownElement& a, const KnownElement& b) {
  KnownElement result{.numerator = a.numerator == 0 || b.numerator == 0 ? 0 : a.numerator * b.numerator,
                      .margins = a.margins,
                      .margins_decide = a.margins_decide && b.margins_decide};
  result.margins.insert(result.margins.end(), b.margins.begin(), b.margins.end());
  return result;
}

KnownElement combined(BinaryKind kind, const KnownElement& a, const KnownElement& b, DType dtype) {
  if (dtype == DType::Bool && kind == BinaryKind::And) return both(a, b);
  if (!a.numerator.is_known() || !b.numerator.is_known() || !a.is_exact || !b.is_exact) return {};
  // Over one denominator.
  const Size x = a.numerator * b.denominator, y = b.numerator * a.denominator;
  const auto number = [&](const Size& value) {
    return fraction(value, a.denominator * b.denominator, dtype);
  };
  if (dtype == DType::Bool && kind < BinaryKind::Equal)
    return kind == BinaryKind::Or ? flag(max(x, y)) : KnownElement();
  switch (kind) {
    case BinaryKind::Add: return number(x + y);
    case BinaryKind::Sub: return number(x - y);
    case BinaryKind::Mul: return number(a.numerator * b.numerator);
    case BinaryKind::Min: return number(min(x, y));
    case BinaryKind::Max: return number(max(x, y));
    case BinaryKind::Mod: return y.least() > 0 ? number(x % y) : KnownElement();
    case BinaryKind::Fmod: return y.least() > 0 ? number(x - truncated(x, y) * y) : KnownElement();
    case BinaryKind::Div:
      if (!is_float(dtype)) return number(truncated(x, y));
      return y.is_fixed() && y.fixed() > 0 ? fraction(x, y.fixed(), dtype) : KnownElement();
    case BinaryKind::Equal: return (x - y).is_known() ? flag(is_zero(x - y)) : KnownElement();
    case BinaryKind::Less: return above_zero(y - x);
    case BinaryKind::LessEqual: return above_zero(y - x + 1);
    default: return {};
  }
}

KnownElement changed(UnaryKind kind, const KnownElement& a, DType dtype) {
  if (!a.numerator.is_known()) return {};
  if (kind == UnaryKind::Floor) return fraction(a.numerator / a.denominator, 1, dtype);
  if (kind == UnaryKind::Ceil) return fraction((a.numerator + a.denominator - 1) / a.denominator, 1, dtype);
  if (kind == UnaryKind::Neg) return fraction(-a.numerator, a.denominator, dtype);
  if (kind == UnaryKind::Abs) return fraction(max(a.numerator, -a.numerator), a.denominator, dtype);
  if (kind != UnaryKind::Not || dtype != DType::Bool) return {};
  return a.margins_decide && a.margins.size() == 1 ? above_zero(1 - a.margins[0]) : flag(1 - a.numerator);
}

KnownElement converted(const KnownElement& a, DType to) {
  if (!a.numerator.is_known()) return {};
  if (to == DType::Bool) return !a.margins.empty() ? a : flag(1 - is_zero(a.numerator));
  return is_float(to) ? fraction(a.numerator, a.denominator, to)
                      : fraction(truncated(a.numerator, a.denominator), 1, to);
}

KnownElement selected(const KnownElement& condition, const KnownElement& a, const KnownElement& b,
                      DType dtype) {
  if (condition.is_fixed()) return condition.numerator == 0 ? b : a;
  if (a.denominator != 1 || b.denominator != 1) return {};
  const Size value = b.numerator + condition.numerator * (a.numerator - b.numerator);
  return dtype == DType::Bool && value.is_known() ? flag(value) : fraction(value, 1, dtype);
}

/// One element of an elementwise primitive. `dtypes` are the operands'.
KnownElement mapped(const Op& op, const Elements& operands, const std::vector<DType>& dtypes) {
  const bool keeps_margins = dtypes[0] == DType::Bool &&
                             !(operands.front().margins.is_fixed() && operands.back().margins.is_fixed());
  if (std::ranges::all_of(operands, &KnownElement::is_fixed) && !keeps_margins) {
    std::vector<Tensor> scalars;
    std::ranges::transform(operands, dtypes, std::back_inserter(scalars), scalar_of);
    return KnownTensor::of(evaluate(op, scalars)[0]).elements[0];
  }
  if (const auto* binary = std::get_if<ops::Binary>(&op))
    return combined(binary->kind, operands[0], operands[1], dtypes[0]);
  if (const auto* unary = std::get_if<ops::Unary>(&op)) return changed(unary->kind, operands[0], dtypes[0]);
  if (const auto* cast = std::get_if<ops::Cast>(&op)) return converted(operands[0], cast->to);
  return selected(operands[0], operands[1], operands[2], dtypes[1]);
}

/// Numbers the elements of a tensor, from `first`.
Tensor numbered(const Shape& shape, size_t first = 0) {
  Tensor numbers({DType::Int64, shape});
  const std::span<int64_t> values = numbers.values<int64_t>();
  std::iota(values.begin(), values.end(), first);
  return numbers;
}

Elements map_elements(const Op& op, std::span<const KnownTensor> inputs, const Shape& shape) {
  std::vector<Elements> operands(element_count(shape));
  std::vector<DType> dtypes;
  for (const KnownTensor& input : inputs) {
    dtypes.push_back(input.type.dtype);
    const std::vector<int64_t> sources =
        evaluate(ops::Broadcast{shape}, {{numbered(input.type.shape)}})[0].to_integers();
    for (size_t index = 0; index < sources.size(); ++index)
      operands[index].push_back(input.elements[sources[index]]);
  }
  Elements result(operands.size());
  std::ranges::transform(operands, result.begin(),
                         [&](const Elements& each) { return mapped(op, each, dtypes); });
  return result;
}

std::optional<Elements> move_elements(const Op& op, std::span<const KnownTensor> inputs) {
  Elements all;
  std::vector<Tensor> numbers;
  for (const KnownTensor& input : inputs) {
    numbers.push_back(numbered(input.type.shape, all.size()));
    all.insert(all.end(), input.elements.begin(), input.elements.end());
  }
  if (is_any_of<ops::Gather>(op)) {
    const std::optional<Tensor> indices = inputs[1].fixed();
    if (!indices) return std::nullopt;
    numbers[1] = *indices;
  }
  Elements result;
  for (const int64_t source : evaluate(op, numbers)[0].to_integers()) result.push_back(all[source]);
  return result;
}

/// Only a reduction of all the elements to one is followed.
std::optional<Elements> reduce_elements(const ops::Reduce& op, const KnownTensor& input,
                                        const TensorType& result) {
  using enum ops::ReduceKind;
  if (element_count(result.shape) != 1 || input.elements.empty() || op.kind == Mean) return std::nullopt;
  const ops::Binary step{op.kind == Sum       ? BinaryKind::Add
                         : op.kind == Product ? BinaryKind::Mul
                         : op.kind == Min     ? BinaryKind::Min
                                              : BinaryKind::Max};
  KnownElement total = input.elements[0];
  for (const KnownElement& element : std::span(input.elements).subspan(1))
    total = mapped(step, {total, element}, {result.dtype, result.dtype});
  return Elements{total};
}

bool is_map(const Op& op) { return is_any_of<ops::Binary, ops::Unary, ops::Cast, ops::Select>(op); }

}  // namespace

KnownTensor KnownTensor::of(const Tensor& tensor) {
  if (tensor.dtype() == DType::UInt64 &&
      std::ranges::any_of(tensor.to_doubles(), [](double value) { return value > INT32_MAX; }))
    return nothing_of(tensor.type());
  if (!is_float(tensor.dtype())) return of(tensor.type(), tensor.to_integers());
  KnownTensor known{tensor.type()};
  std::ranges::transform(tensor.to_doubles(), std::back_inserter(known.elements), real_element);
  return known;
}

KnownTensor KnownTensor::of(const TensorType& type, const Sizes& integers) {
  KnownTensor known{type};
  for (const Size& value : integers)
    known.elements.push_back(type.dtype == DType::Bool ? flag(value) : KnownElement{value});
  return known;
}

KnownTensor KnownTensor::nothing_of(const TensorType& type) {
  return {type, Elements(element_count(type.shape))};
}

Sizes KnownTensor::sizes() const {
  Sizes values(elements.size());
  std::ranges::transform(elements, values.begin(), &KnownElement::numerator);
  return values;
}

std::optional<Tensor> KnownTensor::fixed() const {
  if (!std::ranges::all_of(elements, &KnownElement::is_fixed)) return std::nullopt;
  if (!is_float(type.dtype)) return Tensor::from(type.shape, sizes().fixed()).cast(type.dtype);
  std::vector<double> values(elements.size());
  std::ranges::transform(elements, values.begin(), [](const KnownElement& element) { return *element.real; });
  return Tensor::from(type.shape, values).cast(type.dtype);
}

bool KnownTensor::is_telling() const {
  return std::ranges::any_of(elements, [](const KnownElement& element) {
    return element.real || element.numerator.is_known() || !element.margins.empty();
  });
}

bool is_shape_arithmetic(const Op& op) {
  return !is_live(op) && (is_map(op) || is_any_of<ops::Concat, ops::Slice, ops::Reshape, ops::Broadcast,
                                                  ops::Transpose, ops::Pad, ops::Gather, ops::Reduce>(op));
}

std::optional<KnownTensor> known_result(const Op& op, std::span<const KnownTensor> inputs,
                                        const TensorType& result) {
  const auto* reduction = std::get_if<ops::Reduce>(&op);
  std::optional<Elements> elements = is_map(op)             ? map_elements(op, inputs, result.shape)
                                     : reduction != nullptr ? reduce_elements(*reduction, inputs[0], result)
                                                            : move_elements(op, inputs);
  if (!elements) return std::nullopt;
  KnownTensor known{result, *std::move(elements)};
  return known.is_telling() ? std::optional(std::move(known)) : std::nullopt;
}

}  // namespace tilewright::build
