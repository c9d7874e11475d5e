#ifndef FARSHORE_STORAGE_CATALOG_JOB_CATALOG_H_
#define FARSHORE_STORAGE_CATALOG_JOB_CATALOG_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/hash/digest.h"
#include "farshore/internal/v1/stored.pb.h"
#include "storage/blobs/blob_store.h"

namespace farshore {

// Jobs, their results, and the result cache. Thread-safe.
class JobCatalog {
 public:
  struct Change {
    struct Result {
      std::string job_id;
      // The result's index in the job, in order of completion.
      uint32_t place = 0;
      const v1::TaskResult* result = nullptr;
    };
    struct Cached {
      Tenant tenant;
      Digest key;
      const v1::TaskResult* result = nullptr;
    };

    std::vector<internal::v1::StoredJob> jobs;
    std::vector<Result> results;
    std::vector<Cached> cached;
  };

  virtual ~JobCatalog() = default;

  virtual absl::StatusOr<std::vector<internal::v1::StoredJob>> LoadJobs() = 0;
  // Atomic and idempotent. Survives a power cut.
  virtual absl::Status Commit(const Change& change, absl::Time now) = 0;
  // Deletes the job's results too.
  virtual absl::Status DeleteJob(const std::string& id) = 0;

  // Reads the results with `place` in [first, end), in order.
  virtual absl::Status ReadResults(
      const std::string& job_id, uint32_t first, uint32_t end,
      absl::FunctionRef<void(v1::TaskResult)> sink) = 0;

  virtual absl::StatusOr<std::optional<v1::TaskResult>> FindCached(
      const Tenant& tenant, const Digest& key) = 0;
  virtual absl::Status DropCachedBefore(absl::Time time) = 0;
};

}  // namespace farshore

#endif  // FARSHORE_STORAGE_CATALOG_JOB_CATALOG_H_
