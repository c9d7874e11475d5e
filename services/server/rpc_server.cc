#include "services/server/rpc_server.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_credentials_options.h>

#include "absl/log/absl_log.h"
#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/server_builder.h"
#include "protocol/limits.h"
#include "rpc/rpc.h"
#include "services/security/certificates.h"
#include "services/server/standard_services.h"

namespace farshore {

namespace {

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> ServerCredentialsFor(
    const Exposure& exposure, KeyPairWatcher& watcher) {
  namespace tls = grpc::experimental;
  if (exposure.tls.empty()) return grpc::InsecureServerCredentials();
  ABSL_ASSIGN_OR_RETURN(const absl::Time expiry, CheckCertificate(exposure));
  ABSL_LOG_IF(WARNING, expiry < absl::Now())
      << exposure.certificate().native() << " has expired";
  // gRPC's own file watcher loads unusable files, and then refuses every
  // connection.
  const auto provider = std::make_shared<tls::InMemoryCertificateProvider>();
  ABSL_RETURN_IF_ERROR(watcher.Start(exposure, [provider](const KeyPair& pair) {
    const absl::Status taken = provider->UpdateIdentityKeyCertPair(
        std::vector<tls::IdentityKeyOrSignerCertPair>{{pair.key, pair.chain}});
    ABSL_LOG_IF(ERROR, !taken.ok()) << taken.message();
  }));
  ABSL_ASSIGN_OR_RETURN(const auto options,
                        tls::TlsServerCredentialsOptions::Create(provider));
  return tls::TlsServerCredentials(options);
}

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(
    Options options, Authenticator& authenticator) {
  const std::string& address = options.listen;
  InitializeRpc();
  auto self = absl::WrapUnique(new RpcServer);
  ABSL_ASSIGN_OR_RETURN(self->address_,
                        ListeningAddress(address, options.exposure));
  ABSL_ASSIGN_OR_RETURN(const auto credentials,
                        ServerCredentialsFor(options.exposure, self->watcher_));

  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(address, credentials, &port);
  for (const auto& [name, value] : ConnectionSettings()) {
    builder.AddChannelArgument(name, value);
  }
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.SetResourceQuota(
      grpc::ResourceQuota().SetMaxThreads(kMaxServerThreads));
  // Keeps the threads of a bulk copy's calls for the next one.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
  self->standard_services_ = StandardServices(
      std::move(options.listed), std::move(options.serving), authenticator);
  for (const auto& service : self->standard_services_) {
    builder.RegisterService(service.get());
  }
  for (grpc::Service* service : options.services)
    builder.RegisterService(service);
  // With a frequently polled queue, gRPC's idle threads leave the sockets to
  // the event loop.
  std::unique_ptr<grpc::ServerCompletionQueue> queue =
      builder.AddCompletionQueue(/*is_frequently_polled=*/true);
  self->server_ = builder.BuildAndStart();
  self->loop_ = std::make_unique<EventLoop>(std::move(queue));
  if (!self->server_) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", address));
  }
  self->address_.port = port;
  return self;
}

RpcServer::~RpcServer() {
  // Long enough for the last replies to leave.
  constexpr absl::Duration kGrace = absl::Milliseconds(100);
  if (server_) server_->Shutdown(absl::ToChronoTime(absl::Now() + kGrace));
}

}  // namespace farshore
