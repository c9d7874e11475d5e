#ifndef FARSHORE_TESTS_SUPPORT_RAW_SESSION_H_
#define FARSHORE_TESTS_SUPPORT_RAW_SESSION_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "farshore/v1/device_service.pb.h"
#include "tests/support/kernels.h"
#include "tests/support/testing.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace farshore {

// A session as a client without our library has it: the contract's own calls,
// through the scheduler, with gRPC's default settings.
class RawSession {
 public:
  RawSession(const std::string& address, const v1::OpenSessionRequest& request);
  RawSession(const RawSession&) = delete;
  ~RawSession();

  const v1::OpenSessionResponse& opened() const { return opened_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

  // A batch with the next number, from the rest of it in text format.
  v1::SubmitRequest Next(std::string_view text = "");
  // The same, with `kernel` as program number `program` before its operations.
  v1::SubmitRequest NextWith(const client::Source& kernel, uint32_t program,
                             std::string_view text = "");

  absl::StatusOr<v1::SubmitResponse> Call(const v1::SubmitRequest& batch) const;
  v1::SubmitResponse Submit(const v1::SubmitRequest& batch) const {
    return Call(batch).value();
  }
  v1::SubmitResponse Submit(std::string_view text) {
    return Submit(Next(text));
  }
  // Sends them all on one stream before it reads a reply.
  std::vector<v1::SubmitResponse> Stream(
      const std::vector<v1::SubmitRequest>& batches) const;

  std::vector<uint32_t> ReadWords(uint32_t buffer);
  absl::Status Upload(uint64_t bulk, uint64_t offset,
                      std::string_view data) const;
  absl::StatusOr<std::string> Download(uint64_t bulk,
                                       uint64_t offset = 0) const;
  absl::Status FinishDownload(uint64_t bulk) const;
  absl::StatusOr<v1::Session> Get() const;
  absl::Status Close() const;

 private:
  const std::shared_ptr<grpc::Channel> channel_;
  v1::OpenSessionResponse opened_;
  uint64_t sequence_ = 0;
};

}  // namespace farshore

#endif  // FARSHORE_TESTS_SUPPORT_RAW_SESSION_H_
