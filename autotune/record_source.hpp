// Which record a compilation uses.
#pragma once

#include <span>
#include <vector>

#include "autotune/database.hpp"
#include "targets/selection.hpp"

namespace tilewright {

/// The records in `autotune/shipped/`, which are built into the library.
std::vector<Record> shipped_records();

/// The records that are still in the running, fastest first: they ran correctly, are not superseded, and no
/// trial of the same kernel in the same setting was wrong, crashed or hung.
std::vector<Record> contenders(std::span<const Record> records);

/// The fastest contender for each workload, setting and emitter version.
std::vector<Record> best_records(std::span<const Record> records);

/// Whether the record was made with today's emitter and today's version of one of these schedules.
bool is_current(const Record& record, std::span<const SearchSpace> spaces);

/// Gives the user's best record that is current and valid on the target; failing that a shipped one, which
/// serves every driver version of its device; failing that the default, with a note on what was passed over.
class RecordSource : public ChoiceSource {
 public:
  explicit RecordSource(const RecordDatabase& database, std::vector<Record> shipped = shipped_records())
      : database_(database), shipped_(std::move(shipped)) {}

  Answer find(const Workload& workload, const Target& target) override;

 private:
  const RecordDatabase& database_;
  std::vector<Record> shipped_;
};

}  // namespace tilewright
