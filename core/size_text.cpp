// Sizes as text: exactly for stored formats, such as `2*{length 1 512 -1}+1`, and as ranges for people.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/error.hpp"
#include "core/size_terms.hpp"

namespace tilewright {
namespace {

using Kind = SizeAtom::Kind;

constexpr std::array<std::string_view, 5> kOpenings = {"{", "floor(", "positive(", "reciprocal(", "bits("};
constexpr int kDeepestNesting = 64;

/// Names come from models, and may hold any byte.
std::string escaped(const std::string& name) {
  std::string text;
  for (const unsigned char letter : name) {
    const bool is_plain = letter > ' ' && letter < 127 && letter != '%';
    text += is_plain ? std::string(1, static_cast<char>(letter)) : fmt::format("%{:02x}", letter);
  }
  return text;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  Size whole() {
    Size size = take("?") ? Size::unknown() : sum(0);
    require(rest_.empty());
    return size;
  }

 private:
  static void require(bool holds) {
    if (!holds) throw InputError("a stored size is damaged");
  }

  bool take(std::string_view word) {
    const bool is_there = rest_.starts_with(word);
    if (is_there) rest_.remove_prefix(word.size());
    return is_there;
  }

  int64_t number(int base = 10, size_t digits = std::string_view::npos) {
    int64_t value = 0;
    const std::string_view part = rest_.substr(0, digits);
    const auto [end, status] = std::from_chars(part.begin(), part.end(), value, base);
    require(status == std::errc());
    rest_.remove_prefix(end - part.begin());
    return value;
  }

  Size sum(int depth) {
    require(depth <= kDeepestNesting);
    Size total;
    do {
      Size product = number();
      while (take("*")) product *= atom(depth);
      total += product;
    } while (take("+"));
    return total;
  }

  Size atom(int depth) {
    const auto* opening = std::ranges::find_if(kOpenings, [&](std::string_view word) { return take(word); });
    require(opening != kOpenings.end());
    const auto kind = static_cast<Kind>(opening - kOpenings.begin());
    if (kind == Kind::Symbol) return symbol();
    const Size a = sum(depth + 1), b = take(",") ? sum(depth + 1) : 0;
    require(take(")"));
    return SizeAlgebra::apply(kind, a, b);
  }

  Size symbol() {
    Symbol symbol;
    while (!rest_.empty() && rest_[0] != ' ') {
      const char letter = rest_[0];
      rest_.remove_prefix(1);
      symbol.name += letter == '%' ? static_cast<char>(number(16, 2)) : letter;
    }
    for (int64_t* field : {&symbol.least, &symbol.most, &symbol.typical}) {
      require(take(" "));
      *field = number();
    }
    require(take("}") && symbol.least >= 0 && symbol.least <= symbol.most && symbol.most <= INT32_MAX);
    return Size(symbol);
  }

  std::string_view rest_;
};

}  // namespace

std::string SizeAlgebra::text_of(const SizeAtom& atom) {
  const Symbol& symbol = atom.symbol;
  if (atom.kind == Kind::Symbol)
    return fmt::format("{{{} {} {} {}}}", escaped(symbol.name), symbol.least, symbol.most, symbol.typical);
  return fmt::format("{}{}{})", kOpenings.at(static_cast<size_t>(atom.kind)), atom.a.text(),
                     atom.kind == Kind::Quotient ? "," + atom.b.text() : "");
}

std::string Size::text() const {
  if (!sum_) return std::to_string(constant_);
  if (!is_known()) return "?";
  return constant_ == 0 ? sum_->text : sum_->text + "+" + std::to_string(constant_);
}

Size Size::parse(std::string_view text) { return Parser(text).whole(); }

std::string to_string(const Size& size) {
  return size.is_live() ? fmt::format("{}..{}", std::max<int64_t>(size.least(), 0), size.most())
                        : size.text();
}

std::string to_string(const Sizes& sizes) {
  std::string text;
  for (const Size& size : sizes) text += (text.empty() ? "" : "x") + to_string(size);
  return sizes.empty() ? "scalar" : text;
}

}  // namespace tilewright
