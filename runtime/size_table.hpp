// The values of a package's live sizes. Each is worked out again only when one of its symbols has changed.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/size.hpp"

namespace tilewright {

class SizeTable {
 public:
  using Slot = size_t;

  /// Equal sizes share a slot.
  Slot add(const Size& size);
  std::vector<Slot> add(const Sizes& sizes);

  void set(const std::string& symbol, int64_t value);
  void set(const SizeValues& values);
  /// Until it is set again, what depends on the symbol is not `is_set`. It keeps its value.
  void forget(const std::string& symbol) { symbols_[symbol].is_set = false; }
  void forget_all();

  bool is_set(Slot slot) const;
  int64_t operator[](Slot slot) {
    Cell& cell = cells_[slot];
    if (cell.is_stale) cell.value = cell.size.evaluate(values_);
    cell.is_stale = false;
    return cell.value;
  }
  const SizeValues& values() const { return values_; }

 private:
  struct Source {
    std::vector<Slot> dependents;
    bool is_set = false;
  };

  struct Cell {
    Size size;
    std::vector<const Source*> sources;
    int64_t value = 0;
    bool is_stale = true;
  };

  std::vector<Cell> cells_;
  std::map<std::string, Slot> slots_;
  std::map<std::string, Source> symbols_;
  SizeValues values_;
};

}  // namespace tilewright
