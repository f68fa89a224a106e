#include "ir/indexing.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace tilewright::ir {
namespace {

/// (base / divisor) % modulus * stride, where a modulus of 0 stands for none.
struct Term {
  Expr base;
  Size divisor = 1, modulus = 0, stride = 1;

  Expr expression() const {
    Expr value = divisor == 1 ? base : base / divisor;
    if (modulus != 0) value = value % modulus;
    return affine(value, stride);
  }
};

std::optional<Size> as_divisor(const Expr& divisor) {
  if (const auto number = Halide::Internal::as_const_int(divisor)) return Size(*number);
  const auto live = size_in(divisor);
  return live && live->second == SizeUse::Divisor ? std::optional(live->first) : std::nullopt;
}

Term to_term(const Expr& coordinate, const Size& stride) {
  Term term{coordinate, 1, 0, stride};
  const auto take = [&](const auto* operation, Size& field) {
    const std::optional<Size> divisor = operation != nullptr ? as_divisor(operation->b) : std::nullopt;
    if (!divisor) return;
    field = *divisor;
    term.base = Expr(operation->a);
  };
  take(term.base.as<Halide::Internal::Mod>(), term.modulus);
  take(term.base.as<Halide::Internal::Div>(), term.divisor);
  return term;
}

bool continues(const Term& inner, const Term& outer) {
  return inner.modulus != 0 && outer.base.same_as(inner.base) &&
         outer.divisor == inner.divisor * inner.modulus && outer.stride == inner.stride * inner.modulus;
}

}  // namespace

Expr affine(const Expr& index, const Size& scale, const Size& offset) {
  if (const auto constant = Halide::Internal::as_const_int(index))
    return value_of(scale * *constant + offset);
  const Expr scaled = scale == 1 ? index : index * scale;
  return offset == 0 ? scaled : scaled + offset;
}

Coordinates unflatten(const Expr& index, const Sizes& shape) {
  const Sizes strides = shape.strides();
  Coordinates coordinates;
  bool outermost = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) {
      coordinates.emplace_back(0);
      continue;
    }
    const Expr part = Term{index, strides[axis], outermost ? 0 : shape[axis], 1}.expression();
    coordinates.push_back(Halide::Internal::is_const(index) ? Halide::Internal::simplify(part) : part);
    outermost = false;
  }
  return coordinates;
}

Expr flatten(const Coordinates& coordinates, const Sizes& strides) {
  std::vector<Term> terms;
  for (size_t axis = 0; axis < coordinates.size(); ++axis) {
    if (strides[axis] != 0 && !Halide::Internal::is_const_zero(coordinates[axis])) {
      terms.push_back(to_term(coordinates[axis], strides[axis]));
    }
  }
  std::ranges::stable_sort(terms, {}, [](const Term& term) { return term.stride.most(); });
  Expr sum;
  for (size_t first = 0; first < terms.size();) {
    Term joined = terms[first++];
    while (first < terms.size() && continues(joined, terms[first])) joined.modulus *= terms[first++].modulus;
    sum = sum.defined() ? joined.expression() + sum : joined.expression();
  }
  return sum.defined() ? sum : Expr(0);
}

std::vector<int> memory_order(const Sizes& shape, const Sizes& strides) {
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int axis) {
    return shape[axis] == 1 || strides[axis] == 0 ? std::numeric_limits<int64_t>::max()
                                                  : strides[axis].most();
  });
  return order;
}

}  // namespace tilewright::ir
