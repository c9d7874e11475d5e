#include "storage/catalog/sqlite_catalog.h"

#include <sqlite3.h>

#include <array>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "protocol/version.h"

namespace farshore {

namespace {

// Append only. Records are the messages of stored.proto.
constexpr std::array<std::string_view, 2> kSqliteMigrations = {R"sql(
  CREATE TABLE starts (generation INTEGER NOT NULL);
  INSERT INTO starts VALUES (0);
  CREATE TABLE sessions (id BLOB PRIMARY KEY, record BLOB NOT NULL);
  CREATE TABLE checkpoints (
    tenant BLOB, name BLOB, record BLOB NOT NULL, PRIMARY KEY (tenant, name));
  CREATE TABLE draining_workers (id BLOB PRIMARY KEY);
)sql",
                                                               R"sql(
  CREATE TABLE jobs (id BLOB PRIMARY KEY, record BLOB NOT NULL);
  CREATE TABLE results (
    job BLOB, place BLOB, record BLOB NOT NULL, PRIMARY KEY (job, place));
  CREATE TABLE cached_results (
    tenant BLOB, key BLOB, stored BLOB NOT NULL, record BLOB NOT NULL,
    PRIMARY KEY (tenant, key));
  CREATE INDEX cached_results_by_age ON cached_results (stored);
)sql"};

class Sqlite final : public Database {
 public:
  explicit Sqlite(std::filesystem::path path) : path_(std::move(path)) {}
  ~Sqlite() override {
    for (const auto& [sql, statement] : prepared_) sqlite3_finalize(statement);
    sqlite3_close(db_);
  }

  absl::Status Open(std::span<const std::string_view> migrations) {
    const absl::MutexLock lock(mu_);
    ABSL_RETURN_IF_ERROR(Check(sqlite3_open(path_.c_str(), &db_)));
    ABSL_ASSIGN_OR_RETURN(const uint32_t version,
                          Number("PRAGMA user_version"));
    if (version > migrations.size()) {
      return absl::FailedPreconditionError(
          absl::StrCat(path_.native(), " has schema version ", version,
                       ", and release ", Version(), " reads up to ",
                       migrations.size(), "; run a later release"));
    }
    std::string script =
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; BEGIN;";
    for (const std::string_view step : migrations.subspan(version)) {
      script += step;
    }
    absl::StrAppend(&script, "PRAGMA user_version = ", migrations.size(),
                    "; COMMIT;");
    return Execute(script.c_str());
  }

  absl::StatusOr<uint32_t> CountStart() override {
    ABSL_RETURN_IF_ERROR(
        Write(Catalog::Survives::kPowerCut,
              {{{"UPDATE starts SET generation = generation + 1"}}}));
    const absl::MutexLock lock(mu_);
    return Number("SELECT generation FROM starts");
  }

  absl::Status Write(Catalog::Survives survives,
                     std::span<const Statement> statements) override {
    const absl::MutexLock lock(mu_);
    ABSL_RETURN_IF_ERROR(Execute(survives == Catalog::Survives::kPowerCut
                                     ? "PRAGMA synchronous = FULL; BEGIN"
                                     : "PRAGMA synchronous = NORMAL; BEGIN"));
    absl::Status status;
    for (const Statement& statement : statements) {
      if (status.ok()) status = Run(statement, AnyRow);
    }
    if (status.ok()) status = Execute("COMMIT");
    if (!status.ok()) Execute("ROLLBACK").IgnoreError();
    return status;
  }

  absl::Status Read(const Statement& query, RowSink sink) override {
    const absl::MutexLock lock(mu_);
    return Run(query, sink);
  }

 private:
  static bool AnyRow(std::string_view) { return true; }

  absl::Status Check(int result) const ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    if (result == SQLITE_OK || result == SQLITE_DONE) return absl::OkStatus();
    return {result == SQLITE_FULL ? absl::StatusCode::kResourceExhausted
                                  : absl::StatusCode::kInternal,
            absl::StrCat("the catalog ", path_.native(), ": ",
                         sqlite3_errmsg(db_))};
  }

  absl::Status Execute(const char* script) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    return Check(sqlite3_exec(db_, script, nullptr, nullptr, nullptr));
  }

  absl::Status Run(const Statement& query, RowSink sink)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    sqlite3_stmt*& statement = prepared_[query.sql];
    if (!statement) {
      ABSL_RETURN_IF_ERROR(
          Check(sqlite3_prepare_v2(db_, query.sql, -1, &statement, nullptr)));
    }
    const absl::Cleanup reset = [&] { sqlite3_reset(statement); };
    for (int index = 0; const std::string& value : query.values) {
      ABSL_RETURN_IF_ERROR(Check(sqlite3_bind_blob64(
          statement, ++index, value.data(), value.size(), SQLITE_STATIC)));
    }
    for (;;) {
      if (const int result = sqlite3_step(statement); result != SQLITE_ROW) {
        return Check(result);
      }
      const auto* bytes =
          static_cast<const char*>(sqlite3_column_blob(statement, 0));
      if (!sink({bytes,
                 static_cast<size_t>(sqlite3_column_bytes(statement, 0))})) {
        return absl::DataLossError(
            absl::StrCat("the catalog ", path_.native(), " has a damaged row"));
      }
    }
  }

  absl::StatusOr<uint32_t> Number(const char* sql)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    uint32_t number = 0;
    ABSL_RETURN_IF_ERROR(Run({sql}, [&](std::string_view text) {
      return absl::SimpleAtoi(text, &number);
    }));
    return number;
  }

  const std::filesystem::path path_;
  absl::Mutex mu_;
  sqlite3* db_ ABSL_GUARDED_BY(mu_) = nullptr;
  absl::flat_hash_map<const char*, sqlite3_stmt*> prepared_
      ABSL_GUARDED_BY(mu_);
};

}  // namespace

std::span<const std::string_view> SqliteMigrations() {
  return kSqliteMigrations;
}

absl::StatusOr<std::unique_ptr<SqlCatalog>> OpenSqliteCatalog(
    const std::filesystem::path& path,
    std::span<const std::string_view> migrations) {
  auto database = std::make_unique<Sqlite>(path);
  ABSL_RETURN_IF_ERROR(database->Open(migrations));
  return std::make_unique<SqlCatalog>(std::move(database));
}

}  // namespace farshore
