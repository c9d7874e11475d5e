#ifndef FARSHORE_CLIENT_CPP_JOBS_H_
#define FARSHORE_CLIENT_CPP_JOBS_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "farshore/v1/job_service.pb.h"

namespace farshore::client {

class Connections;

// The cluster's jobs. The errors are those of JobService. Thread-safe.
class Jobs {
 public:
  explicit Jobs(std::shared_ptr<Connections> connections)
      : connections_(std::move(connections)) {}

  // `request.tasks` may exceed the message limit: a large list goes as a blob.
  absl::StatusOr<v1::Job> Submit(v1::SubmitJobRequest request) const;
  absl::StatusOr<v1::Job> Get(const std::string& id) const;
  // Newest first.
  absl::StatusOr<std::vector<v1::Job>> List() const;
  // Every page of ListJobs, as one. `all_tenants` needs an admin's token.
  absl::StatusOr<v1::ListJobsResponse> ListPages(bool all_tenants) const;
  absl::StatusOr<v1::Job> Cancel(const std::string& id,
                                 const std::string& reason = "") const;
  absl::StatusOr<v1::Job> Release(const std::string& id) const;

  // Passes each state of the job to `seen`, and returns the final state. An
  // error from `seen` stops the watch, and not the job.
  absl::StatusOr<v1::Job> Watch(
      const std::string& id,
      absl::FunctionRef<absl::Status(const v1::Job&)> seen) const;
  absl::StatusOr<v1::Job> Wait(const std::string& id) const {
    return Watch(id, [](const v1::Job&) { return absl::OkStatus(); });
  }

  // The next page after the first `skip` results. Empty if there are no more
  // for now.
  absl::StatusOr<std::vector<v1::TaskResult>> Page(const std::string& id,
                                                   uint32_t skip) const;
  // All results so far, sorted by task index.
  absl::StatusOr<std::vector<v1::TaskResult>> Results(
      const std::string& id) const;
  absl::StatusOr<std::string> Read(const v1::TaskOutput& output) const;
  // Passes the bytes of an output's `content` to `sink` in order, a piece at a
  // time. DataLoss, at the end of a blob, if they came back damaged.
  absl::Status Read(
      const v1::Content& content,
      absl::FunctionRef<absl::Status(std::string_view)> sink) const;
  // Fetches many outputs at a time, and calls `take` with each one's index and
  // bytes, from several threads.
  absl::Status Read(
      std::span<const v1::TaskOutput> outputs,
      absl::FunctionRef<absl::Status(size_t, std::string)> take) const;

 private:
  std::shared_ptr<Connections> connections_;
};

}  // namespace farshore::client

#endif  // FARSHORE_CLIENT_CPP_JOBS_H_
