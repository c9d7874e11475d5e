#ifndef FARSHORE_STORAGE_CATALOG_SQL_CATALOG_H_
#define FARSHORE_STORAGE_CATALOG_SQL_CATALOG_H_

#include <memory>
#include <utility>

#include "storage/catalog/catalog.h"
#include "storage/catalog/database.h"
#include "storage/catalog/job_catalog.h"

namespace farshore {

// Implements both catalogs, in SQL that SQLite and PostgreSQL both accept.
class SqlCatalog final : public Catalog, public JobCatalog {
 public:
  explicit SqlCatalog(std::shared_ptr<Database> database)
      : database_(std::move(database)) {}

  absl::StatusOr<Snapshot> Start() override;
  absl::Status Ping() override {
    return database_->Read({"SELECT id FROM draining_workers LIMIT 0"},
                           [](std::string_view) { return true; });
  }
  absl::Status PutSession(const internal::v1::StoredSession& session,
                          Survives survives) override;
  absl::Status DeleteSession(const std::string& id) override;
  absl::Status PutCheckpoint(
      const internal::v1::StoredCheckpoint& checkpoint) override;
  absl::Status DeleteCheckpoint(const Tenant& tenant,
                                const std::string& name) override;
  absl::Status SetDraining(const std::string& worker, bool draining) override;

  absl::StatusOr<std::vector<internal::v1::StoredJob>> LoadJobs() override;
  absl::Status Commit(const Change& change, absl::Time now) override;
  absl::Status DeleteJob(const std::string& id) override;
  absl::Status ReadResults(
      const std::string& job_id, uint32_t first, uint32_t end,
      absl::FunctionRef<void(v1::TaskResult)> sink) override;
  absl::StatusOr<std::optional<v1::TaskResult>> FindCached(
      const Tenant& tenant, const Digest& key) override;
  absl::Status DropCachedBefore(absl::Time time) override;

 private:
  absl::Status Write(Survives survives, const Database::Statement& statement) {
    return database_->Write(survives, {&statement, 1});
  }

  const std::shared_ptr<Database> database_;
};

}  // namespace farshore

#endif  // FARSHORE_STORAGE_CATALOG_SQL_CATALOG_H_
