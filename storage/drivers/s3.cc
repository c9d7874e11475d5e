#include <aws/core/Aws.h>
#include <aws/core/client/DefaultRetryStrategy.h>
#include <aws/s3/S3Client.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/CompleteMultipartUploadRequest.h>
#include <aws/s3/model/CreateMultipartUploadRequest.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <aws/s3/model/UploadPartRequest.h>
#include <unistd.h>

#include <cstdlib>
#include <initializer_list>
#include <sstream>
#include <utility>

#include "absl/base/call_once.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "storage/drivers/open.h"

namespace farshore {

namespace {

namespace s3 = Aws::S3::Model;

// S3 takes 10,000 parts, so an object can have over 300 GiB.
constexpr size_t kPartBytes = 32 << 20;

// Retries for about 13 s, but never after a timeout (libcurl's code 28).
class Retries final : public Aws::Client::DefaultRetryStrategy {
 public:
  Retries() : DefaultRetryStrategy(9) {}

  bool ShouldRetry(const Aws::Client::AWSError<Aws::Client::CoreErrors>& error,
                   long retries) const override {
    // The SDK gives all of libcurl's errors one type.
    return !absl::StartsWith(error.GetMessage(), "curlCode: 28,") &&
           DefaultRetryStrategy::ShouldRetry(error, retries);
  }
};

class S3 final : public Bucket {
 public:
  S3(const Aws::S3::S3ClientConfiguration& settings, std::string bucket,
     std::string prefix)
      : client_(settings),
        bucket_(std::move(bucket)),
        prefix_(std::move(prefix)) {}

  absl::Status Put(const std::string& key,
                   absl::FunctionRef<absl::Status(ByteSink)> source) override {
    std::string rest;
    std::string upload;
    s3::CompletedMultipartUpload parts;
    const auto send_part = [&]() -> absl::Status {
      if (upload.empty()) {
        const auto created = client_.CreateMultipartUpload(
            For<s3::CreateMultipartUploadRequest>(key));
        ABSL_RETURN_IF_ERROR(StatusOf(created));
        upload = created.GetResult().GetUploadId();
      }
      const int number = static_cast<int>(parts.GetParts().size()) + 1;
      const auto sent = client_.UploadPart(WithBody(
          For<s3::UploadPartRequest>(key).WithUploadId(upload).WithPartNumber(
              number),
          std::exchange(rest, "")));
      ABSL_RETURN_IF_ERROR(StatusOf(sent));
      parts.AddParts(s3::CompletedPart().WithPartNumber(number).WithETag(
          sent.GetResult().GetETag()));
      return absl::OkStatus();
    };
    absl::Status status = source([&](const absl::Cord& piece) -> absl::Status {
      if (rest.size() >= kPartBytes) ABSL_RETURN_IF_ERROR(send_part());
      absl::AppendCordToString(piece, &rest);
      return absl::OkStatus();
    });
    if (upload.empty()) {
      ABSL_RETURN_IF_ERROR(status);
      return StatusOf(client_.PutObject(
          WithBody(For<s3::PutObjectRequest>(key), std::move(rest))));
    }
    if (status.ok()) status = send_part();
    if (status.ok()) {
      status = StatusOf(client_.CompleteMultipartUpload(
          For<s3::CompleteMultipartUploadRequest>(key)
              .WithUploadId(upload)
              .WithMultipartUpload(parts)));
    }
    if (!status.ok()) {
      client_.AbortMultipartUpload(
          For<s3::AbortMultipartUploadRequest>(key).WithUploadId(upload));
    }
    return status;
  }

  absl::StatusOr<std::string> Get(const std::string& key, uint64_t offset,
                                  uint64_t size) override {
    const auto got = client_.GetObject(For<s3::GetObjectRequest>(key).WithRange(
        absl::StrCat("bytes=", offset, "-", offset + size - 1)));
    if (!got.IsSuccess() &&
        (got.GetError().GetErrorType() == Aws::S3::S3Errors::NO_SUCH_KEY ||
         got.GetError().GetResponseCode() ==
             Aws::Http::HttpResponseCode::REQUESTED_RANGE_NOT_SATISFIABLE)) {
      return absl::NotFoundError(
          absl::StrCat("the bucket has no such object as ", key));
    }
    ABSL_RETURN_IF_ERROR(StatusOf(got));
    std::string bytes(size, '\0');
    bytes.resize(got.GetResult().GetBody().read(bytes.data(), size).gcount());
    return bytes;
  }

  absl::Status Delete(const std::string& key) override {
    return StatusOf(client_.DeleteObject(For<s3::DeleteObjectRequest>(key)));
  }

  absl::Status List(
      absl::FunctionRef<void(std::string_view, uint64_t, absl::Time)> visit)
      override {
    auto request =
        s3::ListObjectsV2Request().WithBucket(bucket_).WithPrefix(prefix_);
    for (;;) {
      const auto page = client_.ListObjectsV2(request);
      ABSL_RETURN_IF_ERROR(StatusOf(page));
      for (const s3::Object& object : page.GetResult().GetContents()) {
        visit(absl::StripPrefix(object.GetKey(), prefix_), object.GetSize(),
              absl::FromUnixMillis(object.GetLastModified().Millis()));
      }
      if (!page.GetResult().GetIsTruncated()) return absl::OkStatus();
      request.SetContinuationToken(page.GetResult().GetNextContinuationToken());
    }
  }

 private:
  template <typename Request>
  Request For(const std::string& key) const {
    return Request().WithBucket(bucket_).WithKey(prefix_ + key);
  }

  template <typename Request>
  static Request WithBody(Request request, std::string bytes) {
    request.SetBody(std::make_shared<std::stringstream>(std::move(bytes)));
    return request;
  }

  absl::Status StatusOf(const auto& outcome) const {
    if (outcome.IsSuccess()) return absl::OkStatus();
    const auto& error = outcome.GetError();
    return {error.ShouldRetry() ? absl::StatusCode::kUnavailable
                                : absl::StatusCode::kInternal,
            absl::StrCat("the bucket ", bucket_, ": ", error.GetExceptionName(),
                         " ", error.GetMessage())};
  }

  const Aws::S3::S3Client client_;
  const std::string bucket_;
  const std::string prefix_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Bucket>> OpenS3(const std::string& url) {
  std::string_view path = url;
  if (!absl::ConsumePrefix(&path, "s3://") || path.empty() || path[0] == '/') {
    return absl::InvalidArgumentError(
        "a blob store's URL is s3://BUCKET[/PREFIX]");
  }
  auto [bucket, prefix] = std::pair<std::string, std::string>(
      absl::StrSplit(path, absl::MaxSplits('/', 1)));
  if (!prefix.empty() && !prefix.ends_with('/')) prefix += '/';

  static absl::once_flag initialised;
  absl::call_once(initialised, [] { Aws::InitAPI({}); });
  Aws::S3::S3ClientConfiguration settings;
  if (const char* endpoint = std::getenv("AWS_ENDPOINT_URL")) {
    settings.endpointOverride = endpoint;
    settings.useVirtualAddressing = false;
  }
  // libcurl looks for CA certificates only under its own install prefix.
  for (const char* file : std::initializer_list<const char*>{
           std::getenv("AWS_CA_BUNDLE"), std::getenv("SSL_CERT_FILE"),
           "/etc/ssl/certs/ca-certificates.crt",
           "/etc/pki/tls/certs/ca-bundle.crt"}) {
    if (settings.caFile.empty() && file && access(file, R_OK) == 0)
      settings.caFile = file;
  }
  // Blobs are verified by digest, and not every store supports S3's newer
  // checksums.
  settings.checksumConfig.requestChecksumCalculation =
      Aws::Client::RequestChecksumCalculation::WHEN_REQUIRED;
  settings.checksumConfig.responseChecksumValidation =
      Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED;
  settings.retryStrategy = std::make_shared<Retries>();
  settings.connectTimeoutMs = 5'000;
  // An idle timeout: how long a request may go without transferring a byte.
  settings.requestTimeoutMs = 20'000;
  settings.allowSystemProxy = true;
  settings.maxConnections = 64;
  return std::make_unique<S3>(settings, std::move(bucket), std::move(prefix));
}

}  // namespace farshore
