#include "runtime/size_table.hpp"

#include <algorithm>

namespace tilewright {

SizeTable::Slot SizeTable::add(const Size& size) {
  const auto [found, is_new] = slots_.try_emplace(size.text(), cells_.size());
  if (!is_new) return found->second;
  cells_.push_back({size});
  std::vector<Symbol> symbols;
  size.list_symbols(symbols);
  for (const Symbol& symbol : symbols) {
    Source& source = symbols_[symbol.name];
    source.dependents.push_back(found->second);
    cells_.back().sources.push_back(&source);
  }
  return found->second;
}

std::vector<SizeTable::Slot> SizeTable::add(const Sizes& sizes) {
  std::vector<Slot> slots(sizes.size());
  std::ranges::transform(sizes, slots.begin(), [&](const Size& size) { return add(size); });
  return slots;
}

void SizeTable::set(const std::string& symbol, int64_t value) {
  Source& source = symbols_[symbol];
  source.is_set = true;
  const auto [known, is_new] = values_.try_emplace(symbol, value);
  if (!is_new && known->second == value) return;
  known->second = value;
  for (const Slot slot : source.dependents) cells_[slot].is_stale = true;
}

void SizeTable::set(const SizeValues& values) {
  for (const auto& [symbol, value] : values) set(symbol, value);
}

void SizeTable::forget_all() {
  for (auto& [name, source] : symbols_) source.is_set = false;
}

bool SizeTable::is_set(Slot slot) const { return std::ranges::all_of(cells_[slot].sources, &Source::is_set); }

}  // namespace tilewright
