#include "client/cpp/jobs.h"

#include <algorithm>
#include <iterator>

#include "absl/status/status_macros.h"
#include "client/cpp/blobs.h"
#include "client/cpp/scheduler_calls.h"
#include "common/hash/random.h"
#include "common/status.h"
#include "common/text.h"
#include "common/threads/parallel.h"
#include "farshore/v1/job_service.grpc.pb.h"
#include "protocol/op_table.h"

namespace farshore::client {

namespace {

using JobStub = v1::JobService::Stub;

template <typename Request, typename Response>
absl::StatusOr<v1::Job> AskAbout(
    Connections& connections,
    grpc::Status (JobStub::*method)(grpc::ClientContext*, const Request&,
                                    Response*),
    const std::string& id) {
  Request request;
  request.set_job_id(id);
  ABSL_ASSIGN_OR_RETURN(const Response response,
                        Ask(connections, method, request));
  return response.job();
}

}  // namespace

absl::StatusOr<v1::Job> Jobs::Submit(v1::SubmitJobRequest request) const {
  if (request.request_id().empty()) request.set_request_id(NewSecret());
  if (request.ByteSizeLong() > kMiB && !request.has_stored_tasks()) {
    v1::TaskList list;
    list.mutable_tasks()->Swap(request.mutable_tasks());
    const std::string bytes = list.SerializeAsString();
    ABSL_ASSIGN_OR_RETURN(*request.mutable_stored_tasks(),
                          Blobs(connections_).Upload(bytes));
  }
  ABSL_ASSIGN_OR_RETURN(const v1::SubmitJobResponse response,
                        Ask(*connections_, &JobStub::SubmitJob, request));
  return response.job();
}

absl::StatusOr<v1::Job> Jobs::Get(const std::string& id) const {
  return AskAbout(*connections_, &JobStub::GetJob, id);
}

absl::StatusOr<v1::Job> Jobs::Cancel(const std::string& id,
                                     const std::string& reason) const {
  v1::CancelJobRequest request;
  request.set_job_id(id);
  request.set_reason(CleanText(reason, SIZE_MAX));
  ABSL_ASSIGN_OR_RETURN(const v1::CancelJobResponse response,
                        Ask(*connections_, &JobStub::CancelJob, request));
  return response.job();
}

absl::StatusOr<v1::Job> Jobs::Release(const std::string& id) const {
  return AskAbout(*connections_, &JobStub::ReleaseJob, id);
}

absl::StatusOr<std::vector<v1::Job>> Jobs::List() const {
  ABSL_ASSIGN_OR_RETURN(const v1::ListJobsResponse all,
                        ListPages(/*all_tenants=*/false));
  return std::vector(all.jobs().begin(), all.jobs().end());
}

absl::StatusOr<v1::ListJobsResponse> Jobs::ListPages(bool all_tenants) const {
  v1::ListJobsResponse all;
  v1::ListJobsRequest request;
  request.set_all_tenants(all_tenants);
  do {
    ABSL_ASSIGN_OR_RETURN(const v1::ListJobsResponse page,
                          Ask(*connections_, &JobStub::ListJobs, request));
    all.mutable_jobs()->MergeFrom(page.jobs());
    all.set_jobs_of_other_tenants(page.jobs_of_other_tenants());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return all;
}

absl::StatusOr<v1::Job> Jobs::Watch(
    const std::string& id,
    absl::FunctionRef<absl::Status(const v1::Job&)> seen) const {
  v1::WatchJobRequest request;
  request.set_job_id(id);
  v1::WatchJobResponse latest;
  absl::Status stopped;
  CallGroup calls;
  ABSL_RETURN_IF_ERROR(CallScheduler(
      *connections_, calls,
      [&](grpc::ClientContext& context, Backoff& backoff) {
        const auto reader = JobStub(connections_->scheduler().control())
                                .WatchJob(&context, request);
        for (; reader->Read(&latest); backoff.Reset()) {
          if (stopped = seen(latest.job()); !stopped.ok()) {
            return absl::OkStatus();
          }
        }
        return FromGrpc(reader->Finish());
      }));
  ABSL_RETURN_IF_ERROR(stopped);
  return latest.job();
}

absl::StatusOr<std::vector<v1::TaskResult>> Jobs::Page(const std::string& id,
                                                       uint32_t skip) const {
  // The connections for the outputs are made meanwhile.
  if (skip == 0) connections_->scheduler().Distant();
  v1::ListResultsRequest request;
  request.set_job_id(id);
  request.set_skip(skip);
  ABSL_ASSIGN_OR_RETURN(v1::ListResultsResponse page,
                        Ask(*connections_, &JobStub::ListResults, request));
  return std::vector(std::move_iterator(page.mutable_results()->begin()),
                     std::move_iterator(page.mutable_results()->end()));
}

absl::StatusOr<std::vector<v1::TaskResult>> Jobs::Results(
    const std::string& id) const {
  std::vector<v1::TaskResult> all;
  for (;;) {
    ABSL_ASSIGN_OR_RETURN(std::vector<v1::TaskResult> page,
                          Page(id, all.size()));
    if (page.empty()) break;
    std::ranges::move(page, std::back_inserter(all));
  }
  std::ranges::sort(all, {}, &v1::TaskResult::task);
  return all;
}

absl::StatusOr<std::string> Jobs::Read(const v1::TaskOutput& output) const {
  std::string bytes;
  ABSL_RETURN_IF_ERROR(Read(output.content(), [&](std::string_view piece) {
    bytes += piece;
    return absl::OkStatus();
  }));
  return bytes;
}

absl::Status Jobs::Read(
    const v1::Content& content,
    absl::FunctionRef<absl::Status(std::string_view)> sink) const {
  if (!IsBlob(content)) return sink(content.data());
  return Blobs(connections_)
      .Download(content, [&](const absl::Cord& piece) -> absl::Status {
        for (const std::string_view part : piece.Chunks()) {
          ABSL_RETURN_IF_ERROR(sink(part));
        }
        return absl::OkStatus();
      });
}

absl::Status Jobs::Read(
    std::span<const v1::TaskOutput> outputs,
    absl::FunctionRef<absl::Status(size_t, std::string)> take) const {
  // An output of several chunks fills the link by itself, and may be large.
  const bool large = std::ranges::any_of(outputs, &v1::Content::has_manifest,
                                         &v1::TaskOutput::content);
  return ParallelFor(outputs.size(), large ? 4 : 32, [&](size_t i) {
    absl::StatusOr<std::string> bytes = Read(outputs[i]);
    return bytes.ok() ? take(i, *std::move(bytes))
                      : InContext(outputs[i].name(), bytes.status());
  });
}

}  // namespace farshore::client
