#include "services/server/standard_services.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "google/protobuf/descriptor.pb.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "grpc/reflection/v1/reflection.grpc.pb.h"
#include "grpc/reflection/v1alpha/reflection.grpc.pb.h"

namespace farshore {

namespace {

using google::protobuf::FileDescriptor;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
using grpc::reflection::v1::ServerReflectionRequest;
using grpc::reflection::v1::ServerReflectionResponse;

class Health final : public grpc::health::v1::Health::Service {
 public:
  Health(std::vector<std::string> names, std::function<bool()> serving)
      : names_(std::move(names)), serving_(std::move(serving)) {}

  grpc::Status Check(grpc::ServerContext*, const HealthCheckRequest* request,
                     HealthCheckResponse* response) override {
    if (!Known(request->service())) {
      return {grpc::StatusCode::NOT_FOUND, "there is no such service"};
    }
    response->set_status(StatusOf(request->service()));
    return grpc::Status::OK;
  }

  grpc::Status Watch(grpc::ServerContext* context,
                     const HealthCheckRequest* request,
                     grpc::ServerWriter<HealthCheckResponse>* writer) override {
    // Each watcher takes a thread and needs no token, so limit their number.
    constexpr int kMaxWatchers = 64;
    const absl::Cleanup leave = [&] { --watchers_; };
    if (++watchers_ > kMaxWatchers) {
      return {grpc::StatusCode::RESOURCE_EXHAUSTED,
              "too many are watching this server's health; call Check"};
    }
    for (HealthCheckResponse sent; !context->IsCancelled();
         absl::SleepFor(absl::Milliseconds(200))) {
      const auto status = StatusOf(request->service());
      if (status == sent.status()) continue;
      sent.set_status(status);
      writer->Write(sent);
    }
    return grpc::Status::CANCELLED;
  }

 private:
  bool Known(const std::string& name) const {
    return name.empty() || std::ranges::count(names_, name) > 0;
  }

  HealthCheckResponse::ServingStatus StatusOf(const std::string& name) const {
    if (!Known(name)) return HealthCheckResponse::SERVICE_UNKNOWN;
    return serving_() ? HealthCheckResponse::SERVING
                      : HealthCheckResponse::NOT_SERVING;
  }

  const std::vector<std::string> names_;
  const std::function<bool()> serving_;
  std::atomic<int> watchers_ = 0;
};

// Adds `file` and its transitive imports to `response`.
void Describe(const FileDescriptor* file,
              grpc::reflection::v1::FileDescriptorResponse& response) {
  std::vector<const FileDescriptor*> files = {file};
  for (size_t next = 0; next < files.size(); ++next) {
    file = files[next];
    google::protobuf::FileDescriptorProto described;
    file->CopyTo(&described);
    file->CopyJsonNameTo(&described);
    response.add_file_descriptor_proto(described.SerializeAsString());
    for (int i = 0; i < file->dependency_count(); ++i) {
      if (std::ranges::count(files, file->dependency(i)) == 0) {
        files.push_back(file->dependency(i));
      }
    }
  }
}

ServerReflectionResponse Answer(const ServerReflectionRequest& request,
                                const std::vector<std::string>& names) {
  const google::protobuf::DescriptorPool& pool =
      *google::protobuf::DescriptorPool::generated_pool();
  const FileDescriptor* file =
      request.has_file_by_filename()
          ? pool.FindFileByName(request.file_by_filename())
          : pool.FindFileContainingSymbol(request.file_containing_symbol());
  ServerReflectionResponse response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  if (file) {
    Describe(file, *response.mutable_file_descriptor_response());
  } else if (request.has_list_services()) {
    for (const std::string& name : names) {
      response.mutable_list_services_response()->add_service()->set_name(name);
    }
  } else if (pool.FindMessageTypeByName(
                 request.all_extension_numbers_of_type())) {
    // Farshore's protos have no extensions, so the list is empty.
    response.mutable_all_extension_numbers_response()->set_base_type_name(
        request.all_extension_numbers_of_type());
  } else {
    response.mutable_error_response()->set_error_code(
        grpc::StatusCode::NOT_FOUND);
    response.mutable_error_response()->set_error_message(
        "there is no such file or symbol");
  }
  return response;
}

template <typename Protocol>
class Reflection final : public Protocol::Service {
 public:
  Reflection(std::vector<std::string> names, Authenticator& authenticator)
      : names_(std::move(names)), authenticator_(authenticator) {}

  grpc::Status ServerReflectionInfo(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<ServerReflectionResponse,
                               ServerReflectionRequest>* stream) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    for (ServerReflectionRequest request; stream->Read(&request);) {
      stream->Write(Answer(request, names_));
    }
    return grpc::Status::OK;
  }

 private:
  const std::vector<std::string> names_;
  Authenticator& authenticator_;
};

}  // namespace

std::vector<std::unique_ptr<grpc::Service>> StandardServices(
    std::vector<std::string> names, std::function<bool()> serving,
    Authenticator& authenticator) {
  names.emplace_back(grpc::health::v1::Health::service_full_name());
  names.emplace_back(
      grpc::reflection::v1::ServerReflection::service_full_name());
  std::vector<std::unique_ptr<grpc::Service>> services;
  services.push_back(std::make_unique<Health>(names, std::move(serving)));
  services.push_back(
      std::make_unique<Reflection<grpc::reflection::v1::ServerReflection>>(
          names, authenticator));
  services.push_back(
      std::make_unique<Reflection<grpc::reflection::v1alpha::ServerReflection>>(
          names, authenticator));
  return services;
}

}  // namespace farshore
