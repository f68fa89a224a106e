#include "ir/sizes.hpp"

#include <array>

namespace tilewright::ir {
namespace {

/// By SizeUse.
constexpr std::array<std::string_view, 3> kPrefixes = {"size:", "divisor:", "spare:"};

Expr variable(const Size& size, SizeUse use) {
  return Halide::Internal::Variable::make(Halide::Int(32),
                                          std::string(kPrefixes.at(static_cast<size_t>(use))) + size.text());
}

Expr divisor_of(const Size& size) {
  return size.is_fixed() ? value_of(size) : variable(size, SizeUse::Divisor);
}

}  // namespace

std::optional<std::pair<Size, SizeUse>> size_in(const Expr& variable) {
  const auto* named = variable.as<Halide::Internal::Variable>();
  for (size_t use = 0; named != nullptr && use < kPrefixes.size(); ++use) {
    if (named->name.starts_with(kPrefixes[use]))
      return std::pair(Size::parse(named->name.substr(kPrefixes[use].size())), static_cast<SizeUse>(use));
  }
  return std::nullopt;
}

Expr value_of(const Size& size) {
  const auto offset = static_cast<int>(size.offset());
  if (size.is_fixed()) return offset;
  const Size live = size - size.offset();
  const int64_t factor = live.divisor() * live.sign();
  const Expr unit = variable(live / factor, SizeUse::Value),
             scaled = factor == 1 ? unit : unit * static_cast<int>(factor);
  return offset == 0 ? scaled : scaled + offset;
}

Expr spare(const Size& extent, int least) {
  const Size rest = extent - least;
  return rest.is_fixed() || rest.least() >= 0 || least <= 1 ? value_of(rest) : variable(rest, SizeUse::Spare);
}

Expr quotient(const Expr& index, const Size& divisor) { return index / divisor_of(divisor); }

Expr remainder(const Expr& index, const Size& divisor) { return index % divisor_of(divisor); }

}  // namespace tilewright::ir
