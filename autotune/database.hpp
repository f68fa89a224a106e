// The SQLite file that keeps every trial.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "autotune/record.hpp"

namespace SQLite {
class Database;
}

namespace tilewright {

/// `tilewright/records.db` under $XDG_DATA_HOME, or else under ~/.local/share.
std::filesystem::path default_database_path();

/// Any number of processes may use one file at once; one object serves one thread at a time. A file that is
/// corrupt, foreign, of a newer schema or, for writing, read-only is an InputError, and is left as it was.
class RecordDatabase {
 public:
  enum class Access {
    /// A missing file reads as an empty one, and is not created.
    Read,
    /// Creates the file and its folder if need be.
    Write,
  };

  RecordDatabase(std::filesystem::path path, Access access);
  RecordDatabase(RecordDatabase&&) noexcept;
  RecordDatabase& operator=(RecordDatabase&&) noexcept;
  ~RecordDatabase();

  /// Adds all the records or none, and returns how many were new. Of one that is already there, only its
  /// being superseded is taken over. They outlive the process from the moment that this returns.
  int64_t add(std::span<const Record> records);

  // Each of these is in the order of recording.
  std::vector<Record> all() const;
  /// On any device.
  std::vector<Record> of_workload(std::string_view workload) const;
  std::vector<Record> of_setting(const Setting& setting) const;
  /// Of the last `count` on this device that are not superseded.
  std::vector<Record> latest_of_setting(const Setting& setting, int count) const;

 private:
  std::vector<Record> select(std::string_view condition, std::span<const std::string> values) const;

  std::filesystem::path path_;
  /// Null for a file that is missing or has no tables yet.
  std::unique_ptr<SQLite::Database> connection_;
};

}  // namespace tilewright
