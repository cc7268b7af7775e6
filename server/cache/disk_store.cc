// The disk store. It uses a rollback journal instead of SQLite's write-ahead log, whose
// memory-mapped index does not work on network file systems and crashes the process if its file is
// truncated.
#include <sqlite3.h>
#include <sys/stat.h>

#include <cstdlib>
#include <system_error>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "server/base/log.h"
#include "server/cache/store.h"

namespace kiln {
namespace {

// The number is the version of the schema. Another version uses another file.
constexpr char kFileName[] = "cache-1.sqlite";

// `id` implements LRU eviction: each write takes the next id, reading an entry renews its id, and
// the lowest id is evicted first.
//
// Syncing is off. A transaction of a killed process is still rolled back. A power failure can
// corrupt the file, but corruption is detected.
constexpr char kSetUp[] =
    "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF;"
    "PRAGMA temp_store = MEMORY;"
    "CREATE TABLE IF NOT EXISTS entries"
    " (id INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE, value BLOB NOT NULL)";

// How long to wait for another process's transaction.
constexpr int kBusyMilliseconds = 500;
constexpr size_t kMaxRenewals = 1 << 16;

// One open connection. The first error is kept, and turns all later operations into no-ops.
class Database {
 public:
  explicit Database(const std::filesystem::path& file) {
    constexpr int kFlags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    Check(sqlite3_open_v2(file.c_str(), &db_, kFlags, nullptr));
    if (ok()) sqlite3_busy_timeout(db_, kBusyMilliseconds);
  }
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  // Rolls back an open transaction.
  ~Database() {
    for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
    sqlite3_close(db_);
  }

  bool ok() const { return error_ == SQLITE_OK; }
  int error() const { return error_; }

  void Script(const char* sql) {
    if (ok()) Check(sqlite3_exec(db_, sql, nullptr, nullptr, nullptr));
  }

  // Runs one statement, and returns the first column of its first row, if it has one.
  std::optional<std::string> Run(const char* sql,
                                 std::initializer_list<std::string_view> blobs = {}) {
    sqlite3_stmt*& statement = statements_[sql];
    if (ok() && statement == nullptr) Check(sqlite3_prepare_v2(db_, sql, -1, &statement, nullptr));
    int index = 0;
    for (const std::string_view blob : blobs) {
      if (ok()) Check(sqlite3_bind_blob64(statement, ++index, blob.data(), blob.size(), nullptr));
    }
    if (!ok()) return std::nullopt;
    std::optional<std::string> value;
    if (sqlite3_step(statement) == SQLITE_ROW) {
      const auto* data = static_cast<const char*>(sqlite3_column_blob(statement, 0));
      value.emplace(data, data + sqlite3_column_bytes(statement, 0));
    }
    Check(sqlite3_reset(statement));
    return value;
  }

  uint64_t Number(const char* sql) {
    return std::strtoull(Run(sql).value_or("").c_str(), nullptr, 10);
  }

  // Empties the database, even if it is corrupt. This works in place and under SQLite's lock, so it
  // is safe while other processes have the file open.
  void Reset() {
    if (!ok()) return;
    sqlite3_db_config(db_, SQLITE_DBCONFIG_RESET_DATABASE, 1, nullptr);
    Script("VACUUM");
  }

 private:
  void Check(int code) { error_ = code; }

  sqlite3* db_ = nullptr;
  int error_ = SQLITE_OK;
  std::unordered_map<const char*, sqlite3_stmt*> statements_;
};

uint64_t UsedBytes(Database& db) {
  return (db.Number("PRAGMA page_count") - db.Number("PRAGMA freelist_count")) *
         db.Number("PRAGMA page_size");
}

void EvictDownTo(Database& db, uint64_t bytes) {
  while (UsedBytes(db) > bytes &&
         db.Run("DELETE FROM entries WHERE id = (SELECT min(id) FROM entries) RETURNING 1")) {
  }
}

class DiskStore final : public Store {
 public:
  DiskStore(const std::filesystem::path& directory, uint64_t max_bytes)
      : file_(directory / kFileName), max_bytes_(max_bytes) {}

  ~DiskStore() override {
    if (!recently_read_.empty()) Put({}).IgnoreError();
  }

  absl::StatusOr<std::optional<std::string>> Get(const Key& key) override {
    Lock lock(mutex_);
    std::optional<std::string> value = Open().Run("SELECT value FROM entries WHERE key = ?", {key});
    if (absl::Status status = EndOperation(); !status.ok()) return status;
    if (value && recently_read_.size() < kMaxRenewals) recently_read_.insert(key);
    return value;
  }

  absl::Status Put(std::span<const Record> records) override {
    Lock lock(mutex_);
    Database& db = Open();
    db.Run("BEGIN IMMEDIATE");
    // Renewing an id rewrites the row, so it is done only for entries in the older half of the LRU
    // order.
    for (const Key& key : std::exchange(recently_read_, {})) {
      db.Run(
          "UPDATE entries SET id = (SELECT max(id) FROM entries) + 1 WHERE key = ? AND"
          " 2 * id <= (SELECT min(id) FROM entries) + (SELECT max(id) FROM entries)",
          {key});
    }
    for (const Record& record : records) {
      if (record.value.size() > max_bytes_ / 2) continue;
      EvictDownTo(db, max_bytes_ - record.value.size());
      db.Run("REPLACE INTO entries (key, value) VALUES (?, ?)", {record.key, record.value});
    }
    db.Run("COMMIT");
    return EndOperation();
  }

  absl::Status Clear() override {
    Lock lock(mutex_);
    CreateFile();
    db_.emplace(file_);
    db_->Reset();
    db_->Script(kSetUp);
    return EndOperation();
  }

  void Describe(v1::CacheStatus& status) override {
    Lock lock(mutex_);
    Database& db = Open();
    status.set_entries(db.Number("SELECT count(*) FROM entries"));
    status.set_bytes(status.entries() == 0 ? 0 : UsedBytes(db));
    status.set_max_bytes(max_bytes_);
    EndOperation().IgnoreError();
  }

  // Rewrites the file if it is well over the size limit, as happens when the limit is lowered.
  // Eviction alone only frees pages for reuse, and never shrinks the file.
  absl::Status ShrinkIfOversized() {
    // A file in normal use can be a little over its bound.
    const uint64_t tolerated = max_bytes_ + max_bytes_ / 8 + (64 << 10);
    std::error_code absent;
    if (std::filesystem::file_size(file_, absent) <= tolerated || absent) return absl::OkStatus();
    // VACUUM makes a temporary copy that is too large for memory and may be too large for /tmp, so
    // put it in the cache directory.
    sqlite3_free(
        std::exchange(sqlite3_temp_directory, sqlite3_mprintf("%s", file_.parent_path().c_str())));
    Lock lock(mutex_);
    Database& db = Open();
    db.Run("BEGIN IMMEDIATE");
    EvictDownTo(db, max_bytes_);
    db.Run("COMMIT");
    db.Script("PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY");
    return EndOperation();
  }

 private:
  void CreateFile() const {
    // Only the owner gets access, because compiled objects are as confidential as their source.
    // Errors are ignored here, and reported when the file is opened.
    std::error_code ignored;
    const std::filesystem::path directory = file_.parent_path();
    std::filesystem::create_directories(directory.parent_path(), ignored);
    mkdir(directory.c_str(), S_IRWXU);
    mknod(file_.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0);
  }

  Database& Open() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (db_) return *db_;
    CreateFile();
    db_.emplace(file_);
    db_->Script(kSetUp);
    return *db_;
  }

  // Returns the status of the current operation. After an error the connection is closed, so the
  // next operation reopens the file. That also recovers from a deleted directory.
  absl::Status EndOperation() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const int error = db_->error();
    if (error == SQLITE_OK) return absl::OkStatus();
    db_.reset();
    // SQLite reports a damaged schema or format number as SQLITE_ERROR.
    if (error == SQLITE_CORRUPT || error == SQLITE_NOTADB || error == SQLITE_ERROR) {
      Database(file_).Reset();
    }
    const bool out_of_reach = error == SQLITE_BUSY || error == SQLITE_CANTOPEN;
    return {out_of_reach ? absl::StatusCode::kUnavailable : absl::StatusCode::kInternal,
            file_.string() + ": " + sqlite3_errstr(error)};
  }

  const std::filesystem::path file_;
  const uint64_t max_bytes_;
  Mutex mutex_;
  std::optional<Database> db_ ABSL_GUARDED_BY(mutex_);
  // The keys read since the last write. The next write renews them before it evicts anything.
  std::unordered_set<Key> recently_read_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<Store> MakeDiskStore(const std::filesystem::path& directory, uint64_t max_bytes) {
  auto store = std::make_unique<DiskStore>(directory, max_bytes);
  if (absl::Status shrunk = store->ShrinkIfOversized(); !shrunk.ok()) {
    Log(Level::kWarning, "the disk cache was not shrunk", shrunk);
  }
  return store;
}

}  // namespace kiln
