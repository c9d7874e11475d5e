// Sessions whose clients fall silent. tests/clients has the client libraries'
// side.

#include <future>

#include "absl/status/status_macros.h"
#include "farshore/v1/device_service.grpc.pb.h"
#include "protocol/errors.h"
#include "rpc/rpc.h"
#include "tests/cluster/secured.h"

namespace farshore {

namespace {

v1::OpenSessionRequest Brief(std::string_view fields = "") {
  return Parse<v1::OpenSessionRequest>(
      absl::StrCat(fields, " lease { seconds: 1 }"));
}

// Repeats `calls` while they fail with MOVED, as a client would. A session that
// has just woken is listed on its worker before it takes calls.
absl::Status UntilSettled(absl::FunctionRef<absl::Status()> calls) {
  absl::Status status;
  Eventually([&] { return !IsMoved(status = calls()); });
  return status;
}

// Buffer 1 gets `data`.
void Fill(RawSession& session, const std::string& data) {
  v1::SubmitRequest batch = session.Next(absl::StrCat(
      "ops { buffer_alloc { buffer: 1 size: ", data.size(), " } }"));
  v1::CopyIn& copy = *batch.add_ops()->mutable_copy_in();
  copy.set_buffer(1);
  copy.mutable_content()->set_data(data);
  ASSERT_OK(session.Submit(batch));
}

class Parking : public Cluster {
 protected:
  bool BecomesParked(const RawSession& session) const {
    return Eventually(
        [&] { return Listed(session.opened().session_id()).parked(); });
  }
  bool Ends(const RawSession& session) const {
    return Eventually([&] {
      return Listed(session.opened().session_id()).session_id().empty();
    });
  }
};

TEST_F(Parking, ASilentSessionFreesItsDeviceAndGoesOnAnywhereAfterARestart) {
  const ServerProcess& first = AddWorker();
  std::list<RawSession> sessions;
  for (const char* kind : {"", "recoverable: true"}) {
    Fill(sessions.emplace_back(address(), Brief(kind)), {"\7\0\0\0", 4});
  }
  for (const RawSession& session : sessions)
    ASSERT_TRUE(BecomesParked(session));
  EXPECT_TRUE(Eventually([&] { return ExecutorsOf(first) == 0; }));
  EXPECT_THAT(Command({"status"}).out, HasSubstr("parked"));
  EXPECT_EQ(Tally(Connect(), "exclusive: true").AddAndRead().value(), 1);

  Kill(first);
  StartScheduler(std::string(address()));
  const ServerProcess& second = AddWorker();
  for (const RawSession& session : sessions)
    EXPECT_TRUE(BecomesParked(session));
  EXPECT_EQ(ExecutorsOf(second), 0);
  for (RawSession& session : sessions) {
    ASSERT_TRUE(Eventually([&] { return session.Get().ok(); }));
    EXPECT_THAT(session.ReadWords(1), ElementsAre(7));
    ASSERT_TRUE(BecomesParked(session));
    EXPECT_OK(session.Close());
  }
  EXPECT_THAT(Connect().ListSessions().value().sessions(), IsEmpty());
}

TEST_F(Parking, ASessionThatAsksOrCannotMoveEnds) {
  AddWorker();
  for (const char* kind :
       {"park: false", "park: false recoverable: true", "pinned: true"}) {
    const RawSession session(address(), Brief(kind));
    ASSERT_TRUE(Ends(session));
    EXPECT_THAT(session.Get().value().end_reason(), HasSubstr("its lease"));
  }
}

TEST_F(Parking, AGangEnds) {
  AddWorker();
  AddWorker();
  v1::OpenGangRequest request;
  *request.mutable_session() = Brief();
  request.set_count(2);
  v1::OpenGangResponse gang;
  grpc::ClientContext context;
  ASSERT_OK(FromGrpc(v1::DeviceService::Stub(Dial(address()))
                         .OpenGang(&context, request, &gang)));
  EXPECT_TRUE(Eventually(
      [&] { return Connect().ListSessions().value().sessions().empty(); }));
}

TEST_F(Parking, ABatchThatWaitsForItsUploadGoesOnFromThere) {
  AddWorker();
  for (const char* kind : {"", "recoverable: true"}) {
    SCOPED_TRACE(kind);
    RawSession session(address(), Brief(kind));
    // Running the part before the copy again would fail, on the first number.
    const v1::SubmitRequest batch = session.Next(R"(
        ops { buffer_alloc { buffer: 1 size: 12 } }
        ops { copy_out { buffer: 1 size: 4 } }
        ops { copy_in { buffer: 1 bulk: 1 } }
        ops { buffer_alloc { buffer: 2 size: 4 } }
        ops { copy_out { buffer: 1 } }
        timeout { seconds: 600 })");
    const v1::SubmitRequest behind =
        session.Next("ops { buffer_free { buffer: 2 } }");
    for (const uint64_t offset : {4, 0}) {
      ASSERT_OK(UntilSettled([&] {
        grpc::ClientContext context;
        const auto stream =
            v1::DeviceService::Stub(session.channel()).Stream(&context);
        for (const v1::SubmitRequest& each : {batch, behind}) {
          v1::StreamRequest request;
          *request.mutable_batch() = each;
          stream->Write(request);
        }
        absl::Status status =
            session.Upload(1, offset, offset == 0 ? "abcd" : "efgh");
        if (status.ok()) EXPECT_TRUE(BecomesParked(session));
        context.TryCancel();
        stream->Finish();
        return status;
      }));
      // All of it is stored, and none is only in the scheduler's memory.
      ASSERT_TRUE(
          Eventually([&] { return ExecutorsOf(workers_.front()) == 0; }));
      Kill(*scheduler_);
      StartScheduler(std::string(address()));
      ASSERT_TRUE(Eventually([&] {
        return !session.Get().value_or(v1::Session()).worker().empty();
      }));
    }
    v1::SubmitResponse reply;
    ASSERT_OK(UntilSettled([&]() -> absl::Status {
      auto rest = std::async(std::launch::async,
                             [&] { return session.Upload(1, 8, "ijkl"); });
      ABSL_ASSIGN_OR_RETURN(reply, session.Call(batch));
      return rest.get();
    }));
    ASSERT_OK(reply);
    ASSERT_EQ(reply.results_size(), 2);
    EXPECT_EQ(reply.results(0).op(), 1);
    EXPECT_EQ(reply.results(0).data(), std::string(4, '\0'));
    EXPECT_EQ(reply.results(1).op(), 4);
    EXPECT_EQ(reply.results(1).data(), "abcdefghijkl");
    EXPECT_OK(session.Submit(behind));
  }
}

TEST_F(Parking, ARelayedDownloadGetsEachByteOnce) {
  AddWorker();
  RawSession session(address(), Brief());
  constexpr uint64_t kBytes = 96 * kMiB;
  v1::StreamRequest request;
  *request.mutable_batch() =
      session.Next(absl::StrCat("ops { buffer_alloc { buffer: 1 size: ", kBytes,
                                " } } ops { copy_out { buffer: 1 bulk: 1 } }"));
  v1::DeviceService::Stub stub(session.channel());
  grpc::ClientContext streaming;
  const auto stream = stub.Stream(&streaming);
  ASSERT_TRUE(stream->Write(request));
  // Farshore's own channel has a fixed window, so the server has to wait.
  auto range = Parse<v1::DownloadRequest>("bulk: 1");
  range.set_session_id(session.opened().session_id());
  grpc::ClientContext downloading;
  const auto reader =
      v1::DeviceService::Stub(Dial(address())).Download(&downloading, range);
  ASSERT_TRUE(BecomesParked(session));

  auto reply = std::async(std::launch::async,
                          [&] { return session.Submit(request.batch()); });
  uint64_t received = 0;
  for (v1::DownloadResponse piece; reader->Read(&piece);) {
    EXPECT_EQ(piece.offset(), received);
    received += piece.data().size();
  }
  EXPECT_EQ(received, kBytes);
  EXPECT_OK(session.FinishDownload(1));
  EXPECT_OK(reply.get());
}

TEST_F(Parking, AFullStoreEvictsTheOldestBeforeItRefusesABlob) {
  StartScheduler("127.0.0.1:0", {"--blob-capacity", "8MiB"});
  AddWorker();
  std::list<RawSession> sessions;
  for (const int seed : {1, 2}) {
    Fill(sessions.emplace_back(address(), Brief()),
         RandomBytes(3 * kMiB, seed));
    ASSERT_TRUE(BecomesParked(sessions.back()));
  }
  RawSession kept(address(), {});
  Fill(kept, RandomBytes(kMiB / 2, 4));
  ASSERT_EQ(
      Command({"checkpoint", "save", kept.opened().session_id(), "kept"}).code,
      0);
  ASSERT_OK(kept.Close());
  // Neither of these could fit beside the checkpoint, so they evict nothing.
  EXPECT_TRUE(Fails(Connect().blobs().UploadWhole(RandomBytes(9 * kMiB)),
                    kResourceExhausted));
  RawSession large(address(), Brief());
  ASSERT_OK(large.Submit("ops { buffer_alloc { buffer: 1 size: 8000000 } }"));
  ASSERT_TRUE(Ends(large));
  EXPECT_TRUE(Fails(large.Get(), kFailedPrecondition, "could not be parked"));
  EXPECT_EQ(Connect().ListSessions().value().sessions_size(), 2);

  EXPECT_OK(Connect().blobs().UploadWhole(RandomBytes(4 * kMiB, 3)));
  EXPECT_TRUE(
      Fails(sessions.front().Get(), kFailedPrecondition, "needed the room"));
  EXPECT_EQ(sessions.back()
                .Submit("ops { copy_out { buffer: 1 size: 64 } }")
                .results(0)
                .data(),
            RandomBytes(3 * kMiB, 2).substr(0, 64));
}

class ParkingWithQuotas : public Secured {
 protected:
  // A session of alice's, with `data` in buffer 1, once it is parked.
  std::string Park(const std::string& data) const {
    v1::OpenSessionResponse opened;
    grpc::ClientContext opening;
    EXPECT_OK(FromGrpc(alice_stub_->OpenSession(&opening, Brief(), &opened)));
    auto batch = Parse<v1::SubmitRequest>(
        absl::StrCat("ops { buffer_alloc { buffer: 1 size: ", data.size(),
                     " } } ops { copy_in { buffer: 1 } }"));
    batch.set_session_id(opened.session_id());
    batch.mutable_ops(1)->mutable_copy_in()->mutable_content()->set_data(data);
    v1::SubmitResponse reply;
    grpc::ClientContext submitting;
    EXPECT_OK(FromGrpc(alice_stub_->Submit(&submitting, batch, &reply)));
    EXPECT_TRUE(Eventually([&] {
      return As(alice_).ListSessions().value().sessions(0).parked();
    }));
    return opened.session_id();
  }

  absl::StatusOr<v1::Session> Get(const std::string& id) const {
    v1::GetSessionRequest request;
    request.set_session_id(id);
    v1::GetSessionResponse response;
    grpc::ClientContext context;
    ABSL_RETURN_IF_ERROR(
        FromGrpc(alice_stub_->GetSession(&context, request, &response)));
    return response.session();
  }

  const std::unique_ptr<v1::DeviceService::Stub> alice_stub_ =
      v1::DeviceService::NewStub(Dial(address(), Showing(alice_)));
};

TEST_F(ParkingWithQuotas, ItHoldsNoSessionOfTheQuotaButNeedsOneToWake) {
  SetQuota("--sessions", "1");
  const std::string id = Park("data");
  Tally other(As(alice_));
  EXPECT_TRUE(Get(id).value().parked());
  EXPECT_THAT(Get(id).value().waiting_for(), HasSubstr("quota"));
  ASSERT_OK(other.session().Close());
  EXPECT_TRUE(Eventually([&] { return !Get(id).value().worker().empty(); }));
}

TEST_F(ParkingWithQuotas, ItCountsAsStoredBytesAndYieldsToItsTenantAlone) {
  SetQuota("--stored-bytes", "4MiB");
  const std::string id = Park(RandomBytes(3 * kMiB));
  EXPECT_OK(As(bob_).blobs().UploadWhole(RandomBytes(5 * kMiB, 2)));
  EXPECT_EQ(As(alice_).ListSessions().value().sessions_size(), 1);
  EXPECT_OK(As(alice_).blobs().UploadWhole(RandomBytes(3 * kMiB, 3)));
  EXPECT_TRUE(Fails(Get(id), kFailedPrecondition, "needed the room"));
}

}  // namespace

}  // namespace farshore
