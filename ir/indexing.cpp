#include "ir/indexing.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace tilewright::ir {
namespace {

/// (base / divisor) % modulus * stride, where a modulus of 0 stands for none.
struct Term {
  Expr base;
  int64_t divisor = 1, modulus = 0, stride = 1;

  Expr expression() const {
    Expr value = divisor == 1 ? base : base / static_cast<int>(divisor);
    if (modulus != 0) value = value % static_cast<int>(modulus);
    return affine(value, stride);
  }
};

Term to_term(const Expr& coordinate, int64_t stride) {
  using Halide::Internal::as_const_int;
  Term term{coordinate, 1, 0, stride};
  if (const auto* remainder = term.base.as<Halide::Internal::Mod>();
      remainder && as_const_int(remainder->b)) {
    term.modulus = *as_const_int(remainder->b);
    term.base = Expr(remainder->a);
  }
  if (const auto* quotient = term.base.as<Halide::Internal::Div>(); quotient && as_const_int(quotient->b)) {
    term.divisor = *as_const_int(quotient->b);
    term.base = Expr(quotient->a);
  }
  return term;
}

bool continues(const Term& inner, const Term& outer) {
  return inner.modulus != 0 && outer.base.same_as(inner.base) &&
         outer.divisor == inner.divisor * inner.modulus && outer.stride == inner.stride * inner.modulus;
}

}  // namespace

Expr affine(const Expr& index, int64_t scale, int64_t offset) {
  if (const auto constant = Halide::Internal::as_const_int(index))
    return static_cast<int>(*constant * scale + offset);
  const Expr scaled = scale == 1 ? index : index * static_cast<int>(scale);
  return offset == 0 ? scaled : scaled + static_cast<int>(offset);
}

Coordinates unflatten(const Expr& index, const Shape& shape) {
  const std::vector<int64_t> strides = dense_strides(shape);
  Coordinates coordinates;
  bool outermost = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) {
      coordinates.emplace_back(0);
      continue;
    }
    coordinates.push_back(Term{index, strides[axis], outermost ? 0 : shape[axis], 1}.expression());
    outermost = false;
  }
  return coordinates;
}

Expr flatten(const Coordinates& coordinates, const std::vector<int64_t>& strides) {
  std::vector<Term> terms;
  for (size_t axis = 0; axis < coordinates.size(); ++axis) {
    if (strides[axis] != 0 && !Halide::Internal::is_const_zero(coordinates[axis])) {
      terms.push_back(to_term(coordinates[axis], strides[axis]));
    }
  }
  std::ranges::stable_sort(terms, {}, &Term::stride);
  Expr sum;
  for (size_t first = 0; first < terms.size();) {
    Term joined = terms[first++];
    while (first < terms.size() && continues(joined, terms[first])) joined.modulus *= terms[first++].modulus;
    sum = sum.defined() ? joined.expression() + sum : joined.expression();
  }
  return sum.defined() ? sum : Expr(0);
}

std::vector<int> memory_order(const Shape& shape, const std::vector<int64_t>& strides) {
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int axis) {
    return shape[axis] == 1 || strides[axis] == 0 ? std::numeric_limits<int64_t>::max() : strides[axis];
  });
  return order;
}

AxisGroup::AxisGroup(const Shape& tensor_shape, std::vector<int> members) : axes(std::move(members)) {
  for (const int axis : axes) extents.push_back(tensor_shape[axis]);
}

void AxisGroup::assign(const Expr& index, Coordinates& coordinates) const {
  const Coordinates parts = unflatten(index, extents);
  for (size_t member = 0; member < axes.size(); ++member) coordinates[axes[member]] = parts[member];
}

}  // namespace tilewright::ir
