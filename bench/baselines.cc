#include "bench/baselines.h"

#include <thread>

#include "absl/cleanup/cleanup.h"
#include "bench/tcp_proxy.h"
#include "farshore/internal/v1/reports.pb.h"
#include "worker/process/helper_process.h"

namespace farshore::bench {

absl::StatusOr<Samples> TcpRoundTrips(absl::Duration budget,
                                      absl::Duration delay,
                                      uint64_t request_bytes) {
  constexpr size_t kAnswerBytes = 64;
  ABSL_ASSIGN_OR_RETURN(const Listener listener, Listener::Open());
  ABSL_ASSIGN_OR_RETURN(const auto proxy,
                        TcpProxy::Start(listener.address(), delay));
  const std::jthread server([&] {
    const UniqueFd peer = listener.Accept();
    std::string request(request_bytes, '\0');
    while (ReceiveAll(peer.get(), request) &&
           SendAll(peer.get(),
                   std::string_view(request).substr(0, kAnswerBytes))) {
    }
  });
  const absl::Cleanup stop = [&] { listener.Shutdown(); };
  ABSL_ASSIGN_OR_RETURN(
      const UniqueFd socket,
      ConnectTo(delay > absl::ZeroDuration() ? proxy->address()
                                             : listener.address()));
  const std::string request(request_bytes, 'x');
  std::string answer(kAnswerBytes, '\0');
  return Sample(budget, [&] {
    return SendAll(socket.get(), request) && ReceiveAll(socket.get(), answer)
               ? absl::OkStatus()
               : absl::UnavailableError("the baseline's connection broke");
  });
}

absl::StatusOr<std::map<std::string, Samples>> InProcess(
    absl::Duration budget, const v1::Device& device) {
  ABSL_ASSIGN_OR_RETURN(const TemporaryDirectory cache,
                        TemporaryDirectory::Create());
  Subprocess::Options program =
      Helpers({.driver_cache = cache.path()})
          .Named("farshore-baseline",
                 {v1::Api_Name(device.api()), device.name(),
                  absl::FormatDuration(budget), device.architecture()},
                 /*gpus=*/true, {});
  ABSL_ASSIGN_OR_RETURN(const std::string output,
                        RunHelper(std::move(program), "", NeverStop));
  internal::v1::BaselineReport report;
  if (!report.ParseFromString(output)) {
    return absl::InternalError("the baseline's figures are unreadable");
  }
  std::map<std::string, Samples> workloads;
  for (const auto& [name, samples] : report.workloads()) {
    workloads[name].assign(samples.seconds().begin(), samples.seconds().end());
  }
  return workloads;
}

}  // namespace farshore::bench
