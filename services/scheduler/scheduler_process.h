#ifndef FARSHORE_SERVICES_SCHEDULER_SCHEDULER_PROCESS_H_
#define FARSHORE_SERVICES_SCHEDULER_SCHEDULER_PROCESS_H_

#include <filesystem>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "common/threads/ticker.h"
#include "services/cloud/gateway.h"
#include "services/scheduler/scheduler_server.h"
#include "services/security/authenticator.h"
#include "services/status/status_server.h"

namespace farshore {

// All that a scheduler's process runs: the scheduler, the CLOUD gateway, the
// status page, and the reloading of the access file.
class SchedulerProcess {
 public:
  struct Options {
    SchedulerServer::Options scheduler;
    // With TLS: the file of tokens and quotas.
    std::filesystem::path access;
    // Empty: there is no status page.
    std::string status_listen;
    // Without `listen`, there is no gateway.
    cloud::Gateway::Options cloud;
    // If set, the CLOUD port asks for no token, and uses the token in this
    // file.
    std::filesystem::path cloud_token_file;
  };

  explicit SchedulerProcess(Options options) : options_(std::move(options)) {}

  // Before Start: returns a token that only this process and its workers know.
  std::string IssueWorkerToken();
  absl::Status Start();
  // A line for each address, the first of which starts with kReadyLine.
  std::string Announcement() const;
  const Address& address() const { return scheduler_->address(); }

  void StopGateway() { gateway_.reset(); }
  absl::Status Stop();

 private:
  absl::Status LoadAccess();
  absl::Status StartGateway();

  const Options options_;
  internal::v1::Access own_tokens_;
  Authenticator authenticator_{!options_.scheduler.exposure.tls.empty()};
  Ticker reloader_;
  std::unique_ptr<SchedulerServer> scheduler_;
  std::unique_ptr<cloud::Gateway> gateway_;
  std::unique_ptr<StatusServer> status_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_SCHEDULER_PROCESS_H_
