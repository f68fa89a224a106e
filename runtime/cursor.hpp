// Which step of a run comes next: loops repeat, and the live sizes choose among a kernel's variants.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "runtime/package.hpp"
#include "runtime/size_table.hpp"

namespace tilewright {

/// Sizes that break one of the entry point's rules are an InputError, as soon as they are known.
class Cursor {
 public:
  /// `is_true` reads a loop's condition. The package and the table must outlive it.
  Cursor(const Package& package, SizeTable& sizes, std::function<bool(const View&)> is_true);

  /// Stands before the first step of the entry point at that position.
  void begin(size_t entry, const SizeValues& values);
  /// The next step to run, short of `end`. Those that it gave before must have been started.
  std::optional<size_t> next(size_t end);
  /// Takes the sizes that a step has found in the data.
  void learn(const SizeValues& values);

 private:
  struct Loop {
    size_t step = 0, end = 0;
    int64_t trip = 0, limit = 0;
  };

  void start_trip();
  bool is_due(size_t step);
  void check_rules();

  const Package& package_;
  SizeTable& sizes_;
  std::function<bool(const View&)> is_true_;
  std::vector<const Entry*> entries_;
  /// By step.
  std::vector<std::vector<SizeTable::Slot>> conditions_;
  /// By entry, the two sides of each rule.
  std::vector<std::vector<std::pair<SizeTable::Slot, SizeTable::Slot>>> rules_;
  size_t entry_ = 0, position_ = 0;
  std::vector<Loop> loops_;
  bool variant_has_run_ = false;
};

}  // namespace tilewright
