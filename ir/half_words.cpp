#include "ir/half_words.hpp"

#include "core/tensor.hpp"
#include "ir/elementwise.hpp"

namespace tilewright::ir {
namespace {

using namespace Halide::Internal;

bool is_even(const Expr& index) {
  const ModulusRemainder known = modulus_remainder(index);
  return known.modulus % 2 == 0 && known.remainder % 2 == 0;
}

/// Term by term, so that an address stays a sum of multiples.
Expr halved(const Expr& even) {
  if (const auto* sum = even.as<Add>(); sum != nullptr && is_even(sum->a))
    return halved(sum->a) + halved(sum->b);
  if (const auto* product = even.as<Mul>()) {
    if (is_even(product->b)) return product->a * halved(product->b);
  }
  return even / 2;
}

Expr without_casts(const Expr& value) {
  const auto* cast = value.as<Cast>();
  return cast != nullptr && cast->value.type().is_float() ? without_casts(cast->value) : value;
}

}  // namespace

Expr word_of(const std::string& buffer, const Expr& address) {
  Halide::Parameter words(Halide::UInt(32), true, 1, words_name(buffer));
  words.set_host_alignment(Tensor::kAlignment);
  return Load::make(words.type(), words.name(), address, {}, words, const_true(), {});
}

std::optional<Expr> stored_word(const Expr& low, const Expr& high) {
  const Expr first = without_casts(low), second = without_casts(high);
  if (const Call* guard = Call::as_intrinsic(first, {Call::if_then_else})) {
    const Call* other = Call::as_intrinsic(second, {Call::if_then_else});
    if (other == nullptr || !is_const_zero(guard->args[2]) || !graph_equal(guard->args[0], other->args[0]))
      return std::nullopt;
    const std::optional<Expr> word = stored_word(guard->args[1], other->args[1]);
    return word ? std::optional(zero_unless(guard->args[0], *word)) : std::nullopt;
  }
  const auto *load = first.as<Load>(), *next = second.as<Load>();
  if (load == nullptr || next == nullptr || load->type != Halide::Float(16) || load->name != next->name ||
      !is_even(load->index) || !is_const_one(simplify(next->index - load->index)))
    return std::nullopt;
  return word_of(load->name, halved(load->index));
}

}  // namespace tilewright::ir
