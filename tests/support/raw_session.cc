#include "tests/support/raw_session.h"

#include "absl/status/status_macros.h"
#include "farshore/v1/device_service.grpc.pb.h"
#include "grpcpp/create_channel.h"
#include "rpc/rpc.h"

namespace farshore {

namespace {

using Stub = v1::DeviceService::Stub;

template <typename Request, typename Response>
absl::StatusOr<Response> Unary(
    const std::shared_ptr<grpc::Channel>& channel,
    grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                 Response*),
    const Request& request) {
  grpc::ClientContext context;
  Response response;
  Stub stub(channel);
  ABSL_RETURN_IF_ERROR(FromGrpc((stub.*method)(&context, request, &response)));
  return response;
}

}  // namespace

RawSession::RawSession(const std::string& address,
                       const v1::OpenSessionRequest& request)
    : channel_(
          grpc::CreateChannel(address, grpc::InsecureChannelCredentials())),
      opened_(Unary(channel_, &Stub::OpenSession, request).value()) {}

RawSession::~RawSession() { Close().IgnoreError(); }

v1::SubmitRequest RawSession::Next(std::string_view text) {
  auto batch = Parse<v1::SubmitRequest>(text);
  batch.set_session_id(opened_.session_id());
  batch.set_sequence(++sequence_);
  return batch;
}

v1::SubmitRequest RawSession::NextWith(const client::Source& kernel,
                                       uint32_t program,
                                       std::string_view text) {
  v1::SubmitRequest batch = Next();
  v1::ProgramAlloc& alloc = *batch.add_ops()->mutable_program_alloc();
  alloc.set_program(program);
  alloc.set_language(kernel.language);
  alloc.set_entry(kernel.entry);
  alloc.mutable_content()->set_data(kernel.code);
  batch.MergeFrom(Parse<v1::SubmitRequest>(text));
  return batch;
}

absl::StatusOr<v1::SubmitResponse> RawSession::Call(
    const v1::SubmitRequest& batch) const {
  return Unary(channel_, &Stub::Submit, batch);
}

std::vector<v1::SubmitResponse> RawSession::Stream(
    const std::vector<v1::SubmitRequest>& batches) const {
  grpc::ClientContext context;
  const auto stream = Stub(channel_).Stream(&context);
  for (const v1::SubmitRequest& batch : batches) {
    v1::StreamRequest request;
    *request.mutable_batch() = batch;
    EXPECT_TRUE(stream->Write(request));
  }
  stream->WritesDone();
  std::vector<v1::SubmitResponse> replies;
  for (v1::StreamResponse response; stream->Read(&response);) {
    replies.push_back(response.reply());
  }
  EXPECT_OK(FromGrpc(stream->Finish()));
  EXPECT_EQ(replies.size(), batches.size());
  replies.resize(batches.size());
  return replies;
}

std::vector<uint32_t> RawSession::ReadWords(uint32_t buffer) {
  const v1::SubmitResponse reply =
      Submit(absl::StrCat("ops { copy_out { buffer: ", buffer, " } }"));
  EXPECT_OK(reply);
  const std::string data =
      reply.results().empty() ? "" : reply.results(0).data();
  std::vector<uint32_t> words(data.size() / sizeof(uint32_t));
  data.copy(reinterpret_cast<char*>(words.data()),
            words.size() * sizeof(uint32_t));
  return words;
}

absl::Status RawSession::Upload(uint64_t bulk, uint64_t offset,
                                std::string_view data) const {
  v1::UploadRequest request;
  request.set_session_id(opened_.session_id());
  request.set_bulk(bulk);
  request.set_offset(offset);
  request.set_data(data);
  grpc::ClientContext context;
  v1::UploadResponse response;
  const auto writer = Stub(channel_).Upload(&context, &response);
  writer->WriteLast(request, {});
  return FromGrpc(writer->Finish());
}

absl::StatusOr<std::string> RawSession::Download(uint64_t bulk,
                                                 uint64_t offset) const {
  v1::DownloadRequest request;
  request.set_session_id(opened_.session_id());
  request.set_bulk(bulk);
  request.set_offset(offset);
  grpc::ClientContext context;
  const auto reader = Stub(channel_).Download(&context, request);
  std::string data;
  for (v1::DownloadResponse piece; reader->Read(&piece);) {
    absl::AppendCordToString(piece.data(), &data);
  }
  ABSL_RETURN_IF_ERROR(FromGrpc(reader->Finish()));
  return data;
}

absl::Status RawSession::FinishDownload(uint64_t bulk) const {
  v1::FinishDownloadRequest request;
  request.set_session_id(opened_.session_id());
  request.set_bulk(bulk);
  return Unary(channel_, &Stub::FinishDownload, request).status();
}

absl::StatusOr<v1::Session> RawSession::Get() const {
  v1::GetSessionRequest request;
  request.set_session_id(opened_.session_id());
  ABSL_ASSIGN_OR_RETURN(const v1::GetSessionResponse response,
                        Unary(channel_, &Stub::GetSession, request));
  return response.session();
}

absl::Status RawSession::Close() const {
  v1::CloseSessionRequest request;
  request.set_session_id(opened_.session_id());
  return Unary(channel_, &Stub::CloseSession, request).status();
}

}  // namespace farshore
