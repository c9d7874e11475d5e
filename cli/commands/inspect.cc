#include <iostream>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "cli/commands/commands.h"
#include "cli/print/output.h"
#include "client/cpp/client.h"
#include "common/os/file.h"
#include "common/status.h"
#include "google/protobuf/json/json.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "rpc/rpc.h"

namespace farshore::cli {

absl::Status ShowDevices(const ClientFlags& flags) {
  ABSL_ASSIGN_OR_RETURN(const client::Client client, flags.Connect());
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::Device> devices,
                        client.ListDevices(flags.device));
  if (flags.json) {
    v1::ListDevicesResponse listed;
    listed.mutable_devices()->Add(devices.begin(), devices.end());
    PrintJson(listed);
  } else if (devices.empty()) {
    std::cout << "no devices\n";
  } else {
    PrintDevices(devices);
  }
  return absl::OkStatus();
}

absl::Status CheckHealth(const ClientFlags& flags) {
  using grpc::health::v1::HealthCheckResponse;
  ABSL_ASSIGN_OR_RETURN(const Credentials credentials,
                        Credentials::Load(flags.token_file, flags.ca));
  const std::string address = flags.AddressOrDefault();
  ABSL_RETURN_IF_ERROR(Address::Parse(address).status());
  grpc::ClientContext context;
  SetTimeout(context, absl::Seconds(10));
  HealthCheckResponse health;
  const absl::Status answer = FromGrpc(
      grpc::health::v1::Health::Stub(Dial(address, credentials.ForAnyServer()))
          .Check(&context, {}, &health));
  ABSL_RETURN_IF_ERROR(InContext(
      absl::StrContainsIgnoreCase(answer.message(), "certificate")
          ? absl::StrCat("the certificate of the server at ", address,
                         " is not trusted")
          : absl::StrCat(
                "no server answers at ", address,
                credentials.tls() ? "" : " (if it has TLS, set FARSHORE_CA)"),
      answer));
  if (health.status() != HealthCheckResponse::SERVING) {
    return absl::UnavailableError(
        absl::StrCat("the server at ", address, " is not ready"));
  }
  std::cout << "serving\n";
  return absl::OkStatus();
}

absl::Status WriteTrace(const ClientFlags& flags, const std::string& session,
                        const std::filesystem::path& out) {
  ABSL_ASSIGN_OR_RETURN(const client::Client client, flags.Connect());
  ABSL_ASSIGN_OR_RETURN(const v1::GetTraceResponse trace,
                        client.GetTrace(session));
  std::string json;
  ABSL_RETURN_IF_ERROR(
      google::protobuf::json::MessageToJsonString(trace, &json));
  if (!out.empty()) return WriteFile(out, json);
  std::cout << json << "\n";
  return absl::OkStatus();
}

}  // namespace farshore::cli
