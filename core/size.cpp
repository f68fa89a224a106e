// The arithmetic of sizes, and their normal form.
#include "core/size.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>

#include "core/error.hpp"
#include "core/size_terms.hpp"

namespace tilewright {
namespace {

using Kind = SizeAtom::Kind;
using Terms = std::vector<SizeTerm>;

/// Past this a size counts as unknown, so that a model cannot make one grow without end.
constexpr size_t kLongestText = 8000;

const std::string& text_of(const std::shared_ptr<const SizeAtom>& atom) { return atom->text; }

bool comes_first(const SizeTerm& a, const SizeTerm& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, {}, text_of, text_of);
}

/// Long division. Nothing if something is left over.
std::optional<Size> exact_quotient(Size rest, const Size& divisor) {
  const SizeTerm lead = SizeAlgebra::terms_of(divisor).front();
  Size result;
  while (rest != 0) {
    if (!rest.is_known()) return std::nullopt;
    const SizeTerm top = SizeAlgebra::terms_of(rest).front();
    SizeTerm part{{}, floor_quotient(top.coefficient, lead.coefficient)};
    std::ranges::set_difference(top.factors, lead.factors, std::back_inserter(part.factors), {}, text_of,
                                text_of);
    if (Size(part.coefficient) * lead.coefficient != top.coefficient ||
        part.factors.size() + lead.factors.size() != top.factors.size())
      return std::nullopt;
    const Size step = SizeAlgebra::sum_of({part});
    result += step;
    rest -= step * divisor;
  }
  return result;
}

/// Each coefficient of `rest` lies from 0 to below `divisor`.
Size reduced_quotient(const Size& rest, int64_t divisor) {
  if (!rest.is_known()) return rest;
  const int64_t least = floor_quotient(rest.least(), divisor), most = floor_quotient(rest.most(), divisor);
  if (least == most) return least;
  if (const int64_t common = std::gcd((rest - rest.offset()).divisor(), divisor); common > 1)
    return ((rest - rest.offset()) / common + rest.offset() / common) / (divisor / common);
  const Terms terms = SizeAlgebra::terms_of(rest - rest.offset());
  if (const SizeAtom& inner = *terms[0].factors[0]; terms.size() == 1 && terms[0].factors.size() == 1 &&
                                                    terms[0].coefficient == 1 &&
                                                    inner.kind == Kind::Quotient && inner.b.is_fixed())
    return (inner.a + inner.b * rest.offset()) / (inner.b * divisor);
  return SizeAlgebra::atom({.kind = Kind::Quotient, .a = rest, .b = divisor, .least = least, .most = most});
}

int64_t evaluate_atom(const SizeAtom& atom, const SizeValues& values) {
  if (atom.kind != Kind::Symbol)
    return SizeAtom::apply(atom.kind, atom.a.evaluate(values), atom.b.evaluate(values));
  const auto found = values.find(atom.symbol.name);
  if (found == values.end()) throw InputError("the size \"{}\" has no value", atom.symbol.name);
  return found->second;
}

}  // namespace

int64_t SizeAtom::apply(Kind kind, int64_t a, int64_t b) {
  if (kind == Kind::Quotient) return floor_quotient(a, b);
  if (kind == Kind::Positive) return std::max<int64_t>(a, 0);
  const auto divisor = static_cast<uint64_t>(std::clamp<int64_t>(a, 1, INT32_MAX));
  const auto bits = static_cast<uint64_t>(std::bit_width(divisor - 1));
  if (kind == Kind::Bits) return static_cast<int64_t>(bits);
  return static_cast<int32_t>(((uint64_t{1} << (31 + bits)) + divisor - 1) / divisor);
}

Terms SizeAlgebra::terms_of(const Size& size) {
  Terms terms = size.sum_ ? size.sum_->terms : Terms();
  if (size.constant_ != 0) terms.push_back({{}, size.constant_});
  return terms;
}

Size SizeAlgebra::sum_of(Terms terms) {
  std::ranges::sort(terms, comes_first);
  const auto sum = std::make_shared<Size::Sum>();
  for (SizeTerm& term : terms) {
    if (sum->terms.empty() || comes_first(sum->terms.back(), term)) {
      sum->terms.push_back(std::move(term));
    } else if (int64_t& total = sum->terms.back().coefficient;
               __builtin_add_overflow(total, term.coefficient, &total)) {
      return Size::unknown();
    }
  }
  std::erase_if(sum->terms, [](const SizeTerm& term) { return term.coefficient == 0; });
  Size result;
  if (!sum->terms.empty() && sum->terms.back().factors.empty()) {
    result.constant_ = sum->terms.back().coefficient;
    sum->terms.pop_back();
  }
  for (const SizeTerm& term : sum->terms) {
    if (term.coefficient < -kEndlessSize || term.coefficient > kEndlessSize) return Size::unknown();
    sum->text += (sum->text.empty() ? "" : "+") + std::to_string(term.coefficient);
    for (const auto& factor : term.factors) sum->text += '*' + factor->text;
  }
  if (sum->terms.empty()) return result;
  result.sum_ = sum;
  const bool is_tame = sum->text.size() <= kLongestText && result.constant_ >= -kEndlessSize &&
                       result.constant_ <= kEndlessSize;
  return is_tame ? result : Size::unknown();
}

Size SizeAlgebra::atom(SizeAtom atom) {
  if (atom.least == atom.most) return atom.least;
  atom.text = text_of(atom);
  return sum_of({{{std::make_shared<const SizeAtom>(std::move(atom))}}});
}

Size SizeAlgebra::apply(Kind kind, const Size& a, const Size& b) {
  if (kind == Kind::Quotient) return a / b;
  if (kind == Kind::Positive) return max(a, 0);
  if (a.is_fixed()) return SizeAtom::apply(kind, a.constant_, 0);
  if (!a.is_known()) return a;
  return atom({.kind = kind,
               .a = a,
               .least = kind == Kind::Bits ? 0 : INT32_MIN,
               .most = kind == Kind::Bits ? 31 : -1});
}

Size::Size(const Symbol& symbol)
    : Size(SizeAlgebra::atom({.symbol = symbol, .least = symbol.least, .most = symbol.most})) {}

Size Size::unknown() {
  Size size;
  size.sum_ = std::make_shared<const Sum>();
  return size;
}

bool Size::is_known() const { return !sum_ || !sum_->terms.empty(); }

int64_t Size::refuse() const {
  if (!is_known()) throw InputError("a size must not depend on the data here");
  throw InputError("a size must be fixed here, but it varies over {}", to_string(*this));
}

Size Size::add(const Size& a, const Size& b) {
  if (!a.is_known() || !b.is_known()) return unknown();
  if (Size result = a.sum_ ? a : b; !a.sum_ || !b.sum_) {
    const bool overflows = __builtin_add_overflow(a.constant_, b.constant_, &result.constant_);
    const bool is_wild = result.sum_ && (result.constant_ < -kEndlessSize || result.constant_ > kEndlessSize);
    return overflows || is_wild ? unknown() : result;
  }
  Terms terms = SizeAlgebra::terms_of(a);
  std::ranges::move(SizeAlgebra::terms_of(b), std::back_inserter(terms));
  return SizeAlgebra::sum_of(std::move(terms));
}

Size Size::multiply(const Size& a, const Size& b) {
  if (int64_t product = 0; !a.sum_ && !b.sum_)
    return __builtin_mul_overflow(a.constant_, b.constant_, &product) ? unknown() : Size(product);
  if (!a.is_known() || !b.is_known()) return unknown();
  if (a == 1 || b == 1) return a == 1 ? b : a;
  Terms terms;
  const Terms right = SizeAlgebra::terms_of(b);
  for (const SizeTerm& x : SizeAlgebra::terms_of(a)) {
    for (const SizeTerm& y : right) {
      SizeTerm& term = terms.emplace_back();
      if (__builtin_mul_overflow(x.coefficient, y.coefficient, &term.coefficient)) return unknown();
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), {}, text_of, text_of);
    }
  }
  return SizeAlgebra::sum_of(std::move(terms));
}

Size Size::divide(const Size& a, const Size& b) {
  if (!a.sum_ && !b.sum_) return floor_quotient(a.constant_, b.constant_);
  if (!a.is_known() || !b.is_known()) return unknown();
  if (b.sum_) {
    const int64_t common = b.divisor();
    if (const std::optional<Size> exact = exact_quotient(a, b / common)) return *exact / common;
    const int64_t reach = std::max(-a.least(), a.most());
    const bool is_plain = a.least() >= 0 && b.least() >= 0;
    return SizeAlgebra::atom({.kind = Kind::Quotient,
                              .a = a,
                              .b = b,
                              .least = !is_plain        ? -reach
                                       : b.least() == 0 ? 0
                                                        : a.least() / b.most(),
                              .most = is_plain ? a.most() / std::max<int64_t>(b.least(), 1) : reach});
  }
  if (b.constant_ <= 1) return b.constant_ < 0 ? -a / -b : a * b;
  Terms whole = SizeAlgebra::terms_of(a);
  for (SizeTerm& term : whole) term.coefficient = floor_quotient(term.coefficient, b.constant_);
  const Size part = SizeAlgebra::sum_of(std::move(whole));
  return part + reduced_quotient(a - part * b, b.constant_);
}

Size Size::larger(const Size& a, const Size& b) {
  if (!a.sum_ && !b.sum_) return std::max(a.constant_, b.constant_);
  if (!a.is_known() || !b.is_known()) return unknown();
  if (a.least() >= b.most() || b.least() >= a.most()) return a.least() >= b.most() ? a : b;
  Size lead = a - b;
  if (!lead.is_known()) return lead;
  if (lead.least() >= 0 || lead.most() <= 0) return lead.least() >= 0 ? a : b;
  if (lead.sign() < 0) return larger(b, a);
  return b + SizeAlgebra::atom({.kind = Kind::Positive, .a = lead, .most = lead.most()});
}

bool Size::operator==(const Size& other) const {
  return constant_ == other.constant_ &&
         (sum_ && other.sum_ ? sum_->text == other.sum_->text : sum_ == other.sum_);
}

int64_t Size::divisor() const {
  if (!is_known() || constant_ == INT64_MIN) return 1;
  int64_t common = std::abs(constant_);
  if (!sum_) return common;
  for (const SizeTerm& term : sum_->terms) common = std::gcd(common, term.coefficient);
  return common;
}

int Size::sign() const { return is_live() && sum_->terms[0].coefficient < 0 ? -1 : 1; }

Size Size::reciprocal() const { return SizeAlgebra::apply(Kind::Reciprocal, *this, 0); }

Size Size::bits() const { return SizeAlgebra::apply(Kind::Bits, *this, 0); }

const Symbol* Size::symbol() const {
  if (!sum_ || constant_ != 0 || sum_->terms.size() != 1) return nullptr;
  const SizeTerm& term = sum_->terms[0];
  const bool is_plain =
      term.coefficient == 1 && term.factors.size() == 1 && term.factors[0]->kind == Kind::Symbol;
  return is_plain ? &term.factors[0]->symbol : nullptr;
}

void Size::list_symbols(std::vector<Symbol>& symbols) const {
  if (!sum_) return;
  for (const SizeTerm& term : sum_->terms) {
    for (const auto& atom : term.factors) {
      atom->a.list_symbols(symbols);
      atom->b.list_symbols(symbols);
      if (atom->kind == Kind::Symbol && std::ranges::count(symbols, atom->symbol.name, &Symbol::name) == 0)
        symbols.push_back(atom->symbol);
    }
  }
}

int64_t Size::evaluate(const SizeValues& values) const {
  if (!is_live()) return fixed();
  auto total = static_cast<uint64_t>(constant_);
  for (const SizeTerm& term : sum_->terms) {
    auto product = static_cast<uint64_t>(term.coefficient);
    for (const auto& atom : term.factors) product *= static_cast<uint64_t>(evaluate_atom(*atom, values));
    total += product;
  }
  return static_cast<int64_t>(total);
}

Size Size::substituted(const std::function<Size(const Symbol&)>& replacement) const {
  if (!is_live()) return *this;
  Size total = constant_;
  for (const SizeTerm& term : sum_->terms) {
    Size product = term.coefficient;
    for (const auto& atom : term.factors) {
      product *= atom->kind == Kind::Symbol ? replacement(atom->symbol)
                                            : SizeAlgebra::apply(atom->kind, atom->a.substituted(replacement),
                                                                 atom->b.substituted(replacement));
    }
    total += product;
  }
  return total;
}

Size Size::at(const SizeValues& values) const {
  return substituted([&](const Symbol& symbol) {
    const auto found = values.find(symbol.name);
    return found == values.end() ? Size(symbol) : Size(found->second);
  });
}

std::vector<int64_t> Sizes::fixed() const {
  std::vector<int64_t> numbers(size());
  std::ranges::transform(*this, numbers.begin(), &Size::fixed);
  return numbers;
}

std::vector<int64_t> Sizes::most() const {
  std::vector<int64_t> numbers(size());
  std::ranges::transform(*this, numbers.begin(), &Size::most);
  return numbers;
}

bool Sizes::is_fixed() const { return std::ranges::all_of(*this, &Size::is_fixed); }

bool Sizes::is_known() const { return std::ranges::all_of(*this, &Size::is_known); }

Size Sizes::product() const { return std::accumulate(begin(), end(), Size(1), std::multiplies<>()); }

Sizes Sizes::strides() const {
  Sizes strides(size(), 1);
  for (size_t axis = size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * (*this)[axis - 1];
  return strides;
}

Sizes Sizes::at(const SizeValues& values) const {
  Sizes result = *this;
  for (Size& size : result) size = size.at(values);
  return result;
}

}  // namespace tilewright
