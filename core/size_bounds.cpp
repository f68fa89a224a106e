// The least and the most that a size can be.
#include <algorithm>

#include "core/size_terms.hpp"

namespace tilewright {
namespace {

using Kind = SizeAtom::Kind;

/// Each may double the work.
constexpr int kMostEliminations = 6;
/// Marks a sum that has a symbol with no typical value.
constexpr int64_t kNotTypical = Size::Sum::kNotYet + 1;

int64_t saturated(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, -kEndlessSize, kEndlessSize));
}

/// As if the atoms had nothing to do with each other.
int64_t interval_most(const std::vector<SizeTerm>& terms) {
  int64_t total = 0;
  for (const SizeTerm& term : terms) {
    __int128 low = term.coefficient, high = low;
    for (const auto& atom : term.factors) {
      const auto [least, most] =
          std::minmax({low * atom->least, low * atom->most, high * atom->least, high * atom->most});
      low = saturated(least);
      high = saturated(most);
    }
    if (high >= kEndlessSize) return kEndlessSize;
    total = saturated(total + high);
  }
  return total;
}

/// The most intricate maximum, or quotient by a number.
const SizeAtom* outermost_atom(const std::vector<SizeTerm>& terms) {
  const SizeAtom* found = nullptr;
  for (const SizeTerm& term : terms) {
    for (const auto& atom : term.factors) {
      const bool opens = atom->kind == Kind::Positive || (atom->kind == Kind::Quotient && atom->b.is_fixed());
      if (opens && (found == nullptr || atom->text.size() > found->text.size())) found = atom.get();
    }
  }
  return found;
}

/// Intervals alone would not see that x - x / 2 * 2 is at most 1. So an atom gives way to what it is made of.
int64_t most_of(const Size& size, int eliminations) {
  if (!size.is_known()) return kEndlessSize;
  const std::vector<SizeTerm> terms = SizeAlgebra::terms_of(size);
  const int64_t plain = interval_most(terms);
  const SizeAtom* atom = outermost_atom(terms);
  if (atom == nullptr || eliminations == 0 || terms.size() == (size.offset() == 0 ? 1 : 2)) return plain;

  // size = rest + factor * atom
  std::vector<SizeTerm> with, without;
  for (SizeTerm term : terms) {
    const auto found =
        std::ranges::find_if(term.factors, [&](const auto& each) { return each->text == atom->text; });
    const bool has_atom = found != term.factors.end();
    if (has_atom) term.factors.erase(found);
    (has_atom ? with : without).push_back(std::move(term));
  }
  const bool falls = interval_most(with) <= 0;
  const Size rest = SizeAlgebra::sum_of(std::move(without)), factor = SizeAlgebra::sum_of(std::move(with));
  if (atom->kind == Kind::Positive) {
    const int64_t off = most_of(rest, eliminations - 1),
                  on = most_of(rest + factor * atom->a, eliminations - 1);
    return std::min(plain, falls ? std::min(off, on) : std::max(off, on));
  }
  const int64_t divisor = atom->b.fixed();
  const __int128 slack = __int128{std::max<int64_t>(most_of(-factor, 0), 0)} * (divisor - 1);
  const int64_t scaled = most_of(rest * divisor + factor * atom->a, eliminations - 1);
  if (std::max(scaled, saturated(scaled + slack)) == kEndlessSize) return plain;
  return std::min(plain, floor_quotient(saturated(scaled + slack), divisor));
}

int64_t cached(std::atomic<int64_t>& cache, const auto& work_out) {
  if (cache.load() == Size::Sum::kNotYet) cache = work_out();
  return cache.load();
}

}  // namespace

int64_t Size::most() const {
  if (!sum_) return constant_;
  return constant_ + cached(sum_->most, [&] { return most_of(*this - constant_, kMostEliminations); });
}

int64_t Size::least() const {
  if (!sum_) return constant_;
  return constant_ +
         cached(sum_->least, [&] { return -most_of(Size(constant_) - *this, kMostEliminations); });
}

int Size::typical_of_sum() const {
  const int64_t value = cached(sum_->typical, [&] {
    const Size typical = (*this - constant_).substituted([](const Symbol& symbol) {
      return symbol.typical < 0 ? unknown() : Size(symbol.typical);
    });
    return typical.is_fixed() ? saturated(typical.fixed()) : kNotTypical;
  });
  return static_cast<int>(
      std::clamp<int64_t>(value == kNotTypical ? least() : constant_ + value, 1, INT32_MAX));
}

}  // namespace tilewright
