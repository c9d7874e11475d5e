// The services' calls, as a client with stock gRPC makes them.

#include <thread>

#include "absl/time/clock.h"
#include "common/hash/digest.h"
#include "farshore/v1/blob_service.grpc.pb.h"
#include "farshore/v1/device_service.grpc.pb.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/support/validate_service_config.h"
#include "rpc/rpc.h"
#include "tests/cluster/cluster.h"

namespace farshore {

namespace {

std::shared_ptr<grpc::Channel> StockChannel(const std::string& address) {
  return grpc::CreateChannel(address, grpc::InsecureChannelCredentials());
}

template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> Call(const std::string& address,
                              grpc::Status (Stub::*method)(grpc::ClientContext*,
                                                           const Request&,
                                                           Response*),
                              std::string_view request,
                              const std::string& credential = "") {
  grpc::ClientContext context;
  if (!credential.empty()) {
    context.AddMetadata("farshore-credential", credential);
  }
  Stub stub(StockChannel(address));
  Response response;
  const absl::Status status =
      FromGrpc((stub.*method)(&context, Parse<Request>(request), &response));
  return status.ok() ? absl::StatusOr<Response>(response) : status;
}

TEST(ServiceConfig, IsOneThatGrpcAccepts) {
  EXPECT_EQ(
      grpc::experimental::ValidateServiceConfigJSON(
          ReadFile(FARSHORE_SOURCE_DIR "/proto/farshore/v1/service_config.json")
              .value()),
      "");
}

TEST_F(Cluster, BlobsAreCheckedAndStayWithinTheCap) {
  using Stub = v1::BlobService::Stub;
  StartScheduler("127.0.0.1:0", {"--blob-capacity", "3MiB"});
  const std::string abc = Digest::Of("abc").Hex();
  const std::string ask =
      absl::StrCat("digests: ['", abc, "', '", Digest().Hex(), "']");
  EXPECT_TRUE(
      Fails(Call(address(), &Stub::Put, "data: 'abd' digest: '" + abc + "'"),
            kInvalidArgument, "wrong digest"));
  EXPECT_TRUE(Fails(Call(address(), &Stub::FindMissing, "digests: '../x'"),
                    kInvalidArgument, "../x"));
  EXPECT_THAT(Call(address(), &Stub::FindMissing, ask).value().missing(),
              ElementsAre(abc));
  EXPECT_EQ(Call(address(), &Stub::Put, "data: 'abc'").value().digest(), abc);
  EXPECT_THAT(Call(address(), &Stub::FindMissing, ask).value().missing(),
              IsEmpty());

  EXPECT_TRUE(Fails(Connect().blobs().UploadWhole(RandomBytes(4 * kMiB)),
                    kResourceExhausted));
  EXPECT_THAT(Call(address(), &Stub::FindMissing, ask).value().missing(),
              IsEmpty());
  EXPECT_OK(Connect().blobs().UploadWhole(RandomBytes(3 * kMiB)));
  EXPECT_THAT(Call(address(), &Stub::FindMissing, ask).value().missing(),
              ElementsAre(abc));
}

TEST_F(Cluster, TheDirectPathNeedsTheSessionsCredential) {
  using Stub = v1::DeviceService::Stub;
  const std::string worker = AddWorker().address();
  const v1::OpenSessionResponse opened =
      Call(worker, &Stub::OpenSession, "").value();
  const RawSession other(address(), {});
  EXPECT_EQ(opened.direct_address(), worker);
  const std::string request =
      absl::StrCat("session_id: '", opened.session_id(), "'");
  for (const std::string& wrong :
       {std::string(), other.opened().direct_credential()}) {
    EXPECT_TRUE(
        Fails(Call(worker, &Stub::Submit, request, wrong), kUnauthenticated));
    EXPECT_TRUE(Fails(Call(worker, &Stub::CloseSession, request, wrong),
                      kUnauthenticated));
  }
  EXPECT_OK(
      Call(worker, &Stub::Submit, request, opened.direct_credential()).value());
  EXPECT_THAT(Connect().ListSessions().value().SerializeAsString(),
              testing::Not(HasSubstr(opened.direct_credential())));
  for (const std::string& server : {worker, address()}) {
    EXPECT_TRUE(Fails(Call(server, &Stub::GetSession, "session_id: 'x'"),
                      kNotFound, "no session \"x\""));
  }
}

TEST_F(Cluster, AMessageOverTheLimitUsesNoNumber) {
  AddWorker();
  RawSession session(address(), {});
  v1::SubmitRequest batch = session.Next();
  batch.add_ops()->mutable_copy_in()->mutable_content()->set_data(
      std::string(kMaxMessageBytes, 'x'));
  EXPECT_TRUE(Fails(session.Call(batch), kResourceExhausted));
  EXPECT_EQ(session.Get()->next_sequence(), 1);
}

TEST_F(Cluster, AStreamCarriesOneSession) {
  AddWorker();
  RawSession first(address(), {});
  RawSession second(address(), {});
  grpc::ClientContext context;
  const auto stream = v1::DeviceService::Stub(first.channel()).Stream(&context);
  for (const v1::SubmitRequest& batch :
       {first.Next(), Parse<v1::SubmitRequest>("sequence: 2"), second.Next()}) {
    v1::StreamRequest request;
    *request.mutable_batch() = batch;
    stream->Write(request);
  }
  int replies = 0;
  for (v1::StreamResponse response; stream->Read(&response); ++replies) {
    EXPECT_OK(response.reply());
  }
  EXPECT_EQ(replies, 2);
  EXPECT_TRUE(
      Fails(FromGrpc(stream->Finish()), kInvalidArgument, "one session"));
}

// Waits until `count` has stood still for a while, and returns it.
uint64_t WhenStalled(absl::FunctionRef<uint64_t()> count) {
  uint64_t last = count();
  for (int same = 0; same < 10; absl::SleepFor(absl::Milliseconds(50))) {
    same = std::exchange(last, count()) == last ? same + 1 : 0;
  }
  return last;
}

TEST_F(Cluster, ASlowReaderStallsItsStreamAndGrowsNoServer) {
  constexpr uint64_t kBatches = 1000;
  const pid_t worker = AddWorker().process().pid();
  RawSession session(address(), {});
  ASSERT_OK(session.Submit("ops { buffer_alloc { buffer: 1 size: 1048576 } }"));
  const uint64_t before =
      ResidentBytesOf(worker) + ResidentBytesOf(scheduler_->process().pid());

  grpc::ClientContext context;
  const auto stream =
      v1::DeviceService::Stub(session.channel()).Stream(&context);
  std::atomic<uint64_t> written = 0;
  const std::jthread sender([&] {
    for (; written < kBatches; ++written) {
      v1::StreamRequest request;
      *request.mutable_batch() = session.Next(
          "ops { copy_in { buffer: 1 } } ops { copy_out { buffer: 1 } }");
      request.mutable_batch()
          ->mutable_ops(0)
          ->mutable_copy_in()
          ->mutable_content()
          ->set_data(std::string(kMiB, 'x'));
      ASSERT_TRUE(stream->Write(request));
    }
    stream->WritesDone();
  });
  EXPECT_LT(WhenStalled([&] { return written.load(); }), kBatches / 5);
  EXPECT_LT(
      ResidentBytesOf(worker) + ResidentBytesOf(scheduler_->process().pid()),
      before + (400 * kMiB));

  uint64_t replies = 0;
  for (v1::StreamResponse response; stream->Read(&response); ++replies) {
    EXPECT_EQ(response.reply().sequence(), replies + 2);
  }
  EXPECT_EQ(replies, kBatches);
  EXPECT_OK(FromGrpc(stream->Finish()));
}

}  // namespace

}  // namespace farshore
