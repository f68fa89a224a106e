// The tensors that a session keeps from run to run: their present sizes, and their starting values.
#pragma once

#include <optional>
#include <vector>

#include "ops/live_sizes.hpp"
#include "runtime/storage.hpp"

namespace tilewright {

class States {
 public:
  /// Both must outlive it.
  States(const Package& package, Storage& storage)
      : package_(package), storage_(storage), held_(package.states.size()) {}

  /// Adds what the entry point's states say of the run's sizes. One that no run has written yet first gets
  /// its starting value, at the sizes that it shares with the inputs.
  void prepare(const Entry& entry, SizeReader& reader);
  /// After a run that has written them.
  void advance(const Entry& entry, const SizeValues& sizes);
  void reset() { held_.assign(held_.size(), {}); }
  /// Of those that a run has prepared, by name.
  TensorMap values();

 private:
  struct Held {
    /// Nothing until its buffer holds a value.
    std::optional<TensorType> type;
    bool has_advanced = false;
  };

  View view_of(size_t state) const;

  const Package& package_;
  Storage& storage_;
  std::vector<Held> held_;
};

}  // namespace tilewright
