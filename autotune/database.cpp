#include "autotune/database.hpp"

#include <SQLiteCpp/SQLiteCpp.h>
#include <sqlite3.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "autotune/record_json.hpp"
#include "core/error.hpp"
#include "core/files.hpp"
#include "core/hash.hpp"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

constexpr int kApplicationId = 0x54577264;  // "TWrd"
constexpr int kSchemaVersion = 1;
constexpr int kBusyMilliseconds = 30000;

// `record` is the line that an export writes, so that both forms have one reader. `id` is its hash, and the
// next four columns repeat those of its fields that queries filter and sort by.
constexpr const char* kSchema = R"(
  CREATE TABLE records (
    id TEXT PRIMARY KEY,
    workload TEXT NOT NULL,
    device TEXT NOT NULL,
    library TEXT NOT NULL,
    recorded_at INTEGER NOT NULL,
    record TEXT NOT NULL,
    superseded INTEGER NOT NULL);
  CREATE INDEX records_by_workload ON records (workload);
)";

/// Failing to grow the index that SQLite keeps beside a WAL database comes as an I/O error.
bool is_out_of_space(const SQLite::Exception& error) {
  return error.getErrorCode() == SQLITE_FULL || error.getExtendedErrorCode() == SQLITE_IOERR_SHMSIZE;
}

InputError explain(const fs::path& path, const SQLite::Exception& error) {
  if (is_out_of_space(error))
    return InputError("Cannot write the tuning database {}: the disk is full", path.string());
  switch (error.getErrorCode()) {
    case SQLITE_NOTADB:
    case SQLITE_CORRUPT:
      return InputError("{} is corrupt, or is not a database of tuning records ({})", path.string(),
                        error.what());
    case SQLITE_READONLY: return InputError("The tuning database {} is read-only", path.string());
    default: return InputError("Cannot use the tuning database {}: {}", path.string(), error.what());
  }
}

/// Heeds the mode bits too, since root may write anywhere but a file so marked was meant to be kept.
bool is_writable(const fs::path& path) {
  constexpr auto kAnyWrite = fs::perms::owner_write | fs::perms::group_write | fs::perms::others_write;
  std::error_code ignored;
  return access(path.c_str(), W_OK) == 0 &&
         (fs::status(path, ignored).permissions() & kAnyWrite) != fs::perms::none;
}

/// The first release kept its databases in WAL mode. A reader of one makes files beside it, which a read-only
/// place forbids, unless it is told that the database cannot change.
std::string immutable_uri(const fs::path& path) {
  std::string uri = "file://";
  for (const char character : path.string()) {
    uri += character == '/' ? "/" : fmt::format("%{:02X}", static_cast<unsigned char>(character));
  }
  return uri + "?immutable=1";
}

std::unique_ptr<SQLite::Database> connect(const fs::path& path, bool writable) {
  if (writable) {
    return std::make_unique<SQLite::Database>(path.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE,
                                              kBusyMilliseconds);
  }
  std::error_code ignored;
  const bool in_use =
      fs::exists(path.string() + "-wal", ignored) || fs::exists(path.string() + "-journal", ignored);
  return std::make_unique<SQLite::Database>(in_use ? path.string() : immutable_uri(path),
                                            SQLite::OPEN_READONLY | SQLite::OPEN_URI, kBusyMilliseconds);
}

/// False for a database with nothing in it yet. Throws for one that is not ours to use.
bool has_schema(SQLite::Database& connection, const fs::path& path) {
  // One statement, so that all three come from the same side of another process's creating the tables.
  SQLite::Statement query(connection,
                          "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
                          "FROM pragma_application_id, pragma_user_version");
  query.executeStep();
  const int application = query.getColumn(0), version = query.getColumn(1), tables = query.getColumn(2);
  if (application == 0 && version == 0 && tables == 0) return false;
  if (application != kApplicationId) {
    throw InputError("{} is an SQLite database, but not one of tuning records", path.string());
  }
  if (version > kSchemaVersion) {
    throw InputError("The tuning database {} has schema version {}, which is newer than this Tilewright's {}",
                     path.string(), version, kSchemaVersion);
  }
  return true;
}

/// On a full disk a reader keeps that index in memory, at the price of having the database to itself.
std::unique_ptr<SQLite::Database> connect_reader(const fs::path& path, bool writable) {
  try {
    auto connection = connect(path, writable);
    connection->execAndGet("PRAGMA user_version");
    return connection;
  } catch (const SQLite::Exception& failure) {
    if (!is_out_of_space(failure)) throw;
  }
  auto connection = connect(path, writable);
  connection->exec("PRAGMA locking_mode = EXCLUSIVE");
  return connection;
}

void check_integrity(SQLite::Database& connection) {
  const std::string verdict = connection.execAndGet("PRAGMA quick_check(1)").getString();
  if (verdict != "ok") throw SQLite::Exception(verdict.substr(verdict.rfind('\n') + 1), SQLITE_CORRUPT);
}

/// Takes the write lock at once. A transaction that reads first fails, without waiting, if another writes.
template <typename Body>
void in_transaction(SQLite::Database& connection, const Body& body) {
  connection.exec("BEGIN IMMEDIATE");
  try {
    body();
    connection.exec("COMMIT");
  } catch (...) {
    connection.tryExec("ROLLBACK");
    throw;
  }
}

void create_schema(SQLite::Database& connection, const fs::path& path) {
  in_transaction(connection, [&] {
    if (has_schema(connection, path)) return;
    connection.exec(kSchema);
    connection.exec(
        fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId, kSchemaVersion));
  });
}

}  // namespace

fs::path default_database_path() {
  const char* data = std::getenv("XDG_DATA_HOME");
  if (data != nullptr && fs::path(data).is_absolute()) return fs::path(data) / "tilewright/records.db";
  const char* home = std::getenv("HOME");
  return fs::path(home == nullptr ? "" : home) / ".local/share/tilewright/records.db";
}

RecordDatabase::RecordDatabase(fs::path path, Access access) : path_(std::move(path)) {
  // An absolute path is never one of SQLite's special names, such as ":memory:".
  const fs::path file = fs::absolute(path_);
  std::error_code error;
  if (fs::is_directory(file, error))
    throw InputError("{} is a folder, not a tuning database", path_.string());
  const bool exists = fs::exists(file, error);
  if (!exists && access == Access::Read) return;
  if (!exists) fs::create_directories(file.parent_path(), error);
  if (error) throw InputError("Cannot create the tuning database {}: {}", path_.string(), error.message());

  const bool writable = !exists || (is_writable(file) && ::access(file.parent_path().c_str(), W_OK) == 0);
  if (access == Access::Write && !writable) {
    throw InputError("The tuning database {} is read-only, or lies in a read-only folder", path_.string());
  }
  try {
    connection_ = access == Access::Read ? connect_reader(file, writable) : connect(file, writable);
    const bool ready = has_schema(*connection_, path_);
    if (ready) check_integrity(*connection_);
    if (access == Access::Read) {
      connection_->exec("PRAGMA query_only = ON");
      if (!ready) connection_.reset();
      return;
    }
    // WAL needs memory that all users of the file share, which machines with one network home folder do not.
    // While another process has a WAL database open this fails, and a later writer makes the change.
    connection_->tryExec("PRAGMA journal_mode = DELETE");
    if (!ready) create_schema(*connection_, path_);
    connection_->exec("PRAGMA synchronous = NORMAL");
  } catch (const SQLite::Exception& failure) {
    throw explain(path_, failure);
  }
}

RecordDatabase::RecordDatabase(RecordDatabase&&) noexcept = default;
RecordDatabase& RecordDatabase::operator=(RecordDatabase&&) noexcept = default;
RecordDatabase::~RecordDatabase() = default;

int64_t RecordDatabase::add(std::span<const Record> records) {
  if (!connection_) throw InternalError("{} was opened for reading", path_.string());
  int64_t added = 0;
  try {
    in_transaction(*connection_, [&] {
      SQLite::Statement insert(*connection_, "INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?, ?, 0)");
      SQLite::Statement supersede(*connection_, "UPDATE records SET superseded = 1 WHERE id = ?");
      for (Record record : records) {
        const bool superseded = std::exchange(record.superseded, false);
        const std::string line = record_to_json(record), id = hash_of(bytes_of(line));
        insert.bind(1, id);
        insert.bind(2, record.workload);
        insert.bind(3, record.setting.device);
        insert.bind(4, record.setting.library);
        insert.bind(5, record.recorded_at);
        insert.bind(6, line);
        added += insert.exec();
        insert.reset();
        if (!superseded) continue;
        supersede.bind(1, id);
        supersede.exec();
        supersede.reset();
      }
    });
  } catch (const SQLite::Exception& failure) {
    throw explain(path_, failure);
  }
  return added;
}

std::vector<Record> RecordDatabase::select(std::string_view condition,
                                           std::span<const std::string> values) const {
  std::vector<Record> records;
  if (!connection_) return records;
  try {
    SQLite::Statement query(
        *connection_,
        fmt::format("SELECT record, superseded FROM records WHERE {} ORDER BY recorded_at, id", condition));
    for (size_t index = 0; index < values.size(); ++index)
      query.bind(static_cast<int>(index) + 1, values[index]);
    while (query.executeStep()) {
      records.push_back(record_from_json(query.getColumn(0).getString()));
      records.back().superseded = query.getColumn(1).getInt() != 0;
    }
  } catch (const SQLite::Exception& failure) {
    throw explain(path_, failure);
  } catch (const InputError& failure) {
    throw InputError("{} holds a corrupt record: {}", path_.string(), failure.what());
  }
  return records;
}

std::vector<Record> RecordDatabase::all() const { return select("1", {}); }

std::vector<Record> RecordDatabase::of_workload(std::string_view workload) const {
  return select("workload = ?", std::array{std::string(workload)});
}

std::vector<Record> RecordDatabase::of_setting(const Setting& setting) const {
  std::vector<Record> records =
      select("device = ? AND library = ?", std::array{setting.device, setting.library});
  std::erase_if(records, [&](const Record& record) { return record.setting != setting; });
  return records;
}

std::vector<Record> RecordDatabase::latest_of_setting(const Setting& setting, int count) const {
  std::vector<Record> records = select(
      fmt::format("rowid IN (SELECT rowid FROM records WHERE device = ? AND library = ? AND superseded = 0 "
                  "ORDER BY rowid DESC LIMIT {})",
                  count),
      std::array{setting.device, setting.library});
  std::erase_if(records, [&](const Record& record) { return record.setting != setting; });
  return records;
}

}  // namespace tilewright
