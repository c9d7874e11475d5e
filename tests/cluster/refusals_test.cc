// Input past a limit, and peers of another release.

#include <grpcpp/grpcpp.h>
#include <sys/resource.h>

#include <future>

#include "farshore/internal/v1/cluster.grpc.pb.h"
#include "farshore/v1/cluster_service.grpc.pb.h"
#include "farshore/v1/device_service.grpc.pb.h"
#include "protocol/manifest.h"
#include "protocol/version.h"
#include "rpc/rpc.h"
#include "tests/cluster/cluster.h"
#include "tests/support/raw_session.h"

namespace farshore {

namespace {

// Servers that die if they take much memory or time. Their executors inherit
// that.
class Capped : public Cluster {
 protected:
  Capped() {
    for (const pid_t pid :
         {AddWorker().process().pid(), scheduler_->process().pid()}) {
      // Each thread's stack counts as 8 MiB of data.
      for (const auto& [resource, most] :
           {std::pair(RLIMIT_DATA, rlim_t{2 * kGiB}), {RLIMIT_CPU, 20}}) {
        const rlimit cap{most, most};
        EXPECT_EQ(prlimit(pid, resource, &cap, nullptr), 0);
      }
    }
  }

  void TearDown() override {
    EXPECT_EQ(Tally(Connect()).AddAndRead().value(), 1);
  }

  // A batch of `count` operations, each made by `fill` from its number.
  static v1::SubmitRequest Many(
      RawSession& session, size_t count,
      absl::FunctionRef<void(v1::Op&, uint32_t)> fill) {
    v1::SubmitRequest batch = session.Next();
    for (uint32_t i = 1; i <= count; ++i) fill(*batch.add_ops(), i);
    return batch;
  }

  std::string Upload(const std::string& data) const {
    return Connect().blobs().UploadWhole(data).value();
  }

  // A manifest that lists one blob `count` times.
  std::string Repeated(const std::string& data, size_t count) const {
    return Upload(FormatManifest(std::vector(
        count, Chunk{Digest::Parse(Upload(data)).value(), data.size()})));
  }
};

TEST_F(Capped, ABatchPastALimitIsRefusedAndChangesNothing) {
  const std::string huge_source = Repeated(std::string(kMiB, ' '), 100'000);
  const std::string many_chunks = Repeated("x", (kMaxChunksPerBatch / 2) + 1);
  const std::string huge_manifest =
      Upload(std::string(kMaxManifestBytes + 1, '\n'));
  const auto copy = [](const std::string& manifest) {
    return "ops { copy_in { buffer: 1 content { manifest: '" + manifest +
           "' } } } ";
  };
  for (const char* kind : {"", "recoverable: true"}) {
    RawSession session(address(), Parse<v1::OpenSessionRequest>(kind));
    ASSERT_OK(
        session.Submit("ops { buffer_alloc { buffer: 1 size: 8000000 } }"));
    const auto fill = [](v1::Op& op, uint32_t) {
      op.mutable_buffer_fill()->set_buffer(1);
    };
    const auto refused = [&](const v1::SubmitRequest& batch,
                             std::string_view text) {
      const v1::BatchError error = session.Submit(batch).error();
      EXPECT_THAT(error.message(), HasSubstr(text));
      EXPECT_EQ(error.completed_ops(), 0);
      EXPECT_TRUE(error.session_alive());
    };
    refused(Many(session, kMaxOpsPerBatch + 1, fill), "65537 operations");
    refused(Many(session, 1,
                 [&](v1::Op& op, uint32_t) {
                   op.mutable_graph_record()->set_graph(1);
                   while (op.graph_record().ops_size() <= kMaxOpsPerBatch) {
                     fill(*op.mutable_graph_record()->add_ops(), 0);
                   }
                 }),
            "65537 operations");
    refused(Many(session, kMaxGraphs + 1,
                 [](v1::Op& op, uint32_t i) {
                   op.mutable_graph_record()->set_graph(i);
                 }),
            "at most 4096 graphs");
    refused(session.Next("ops { copy_out { buffer: 1 } }"), "a reply holds");
    refused(
        session.Next(
            "ops { buffer_alloc { buffer: 2 size: 18446744073709551615 } }"),
        "out of memory");
    refused(session.Next("timeout { seconds: 86401 }"), "timeout");
    refused(session.Next("ops { program_alloc { program: 1 language: "
                         "LANGUAGE_GLSL content { manifest: '" +
                         huge_source + "' } } }"),
            "the limit is 64 MiB");
    refused(session.Next(copy(many_chunks) + copy(many_chunks)),
            "chunks in all");
    refused(session.Next(copy(huge_manifest)), "larger than the limit");

    v1::SubmitRequest oversized = session.Next();
    oversized.add_ops()
        ->mutable_copy_in()
        ->mutable_content()
        ->mutable_data()
        ->resize(kMaxMessageBytes);
    EXPECT_TRUE(Fails(session.Call(oversized), kResourceExhausted));
    oversized.clear_ops();
    EXPECT_OK(session.Submit(oversized));
  }
}

TEST_F(Capped, ASessionHoldsOnlySoManyHandles) {
  RawSession session(address(), {});
  ASSERT_OK(session.Submit("ops { buffer_alloc { buffer: 1 size: 4 } }"));
  for (uint32_t made = 0; made < kMaxBuffers; made += kMaxOpsPerBatch) {
    const absl::Status status = StatusOf(session.Submit(
        Many(session, kMaxOpsPerBatch, [&](v1::Op& op, uint32_t i) {
          op.mutable_buffer_view()->set_buffer(1 + made + i);
          op.mutable_buffer_view()->set_parent(1);
        })));
    EXPECT_TRUE(
        made + kMaxOpsPerBatch < kMaxBuffers
            ? Fails(status, kOk)
            : Fails(status, kResourceExhausted, "at most 1048576 buffers"));
  }
  ASSERT_OK(session.Submit(
      session.NextWith(kAffine.For(session.opened().device()), 1)));
  EXPECT_TRUE(
      Fails(StatusOf(session.Submit(Many(
                session, kMaxPrograms,
                [](v1::Op& op, uint32_t i) {
                  op.mutable_program_alloc()->set_program(1 + i);
                  op.mutable_program_alloc()->set_language(v1::LANGUAGE_GLSL);
                  op.mutable_program_alloc()->mutable_content()->set_text("");
                }))),
            kResourceExhausted, "at most 65536 programs"));
}

TEST_F(Capped, ASessionQueuesOnlySoMuch) {
  for (const char* kind : {"", "recoverable: true"}) {
    for (const auto& [bytes, fit] :
         {std::pair<uint64_t, size_t>(0, kMaxQueuedBatches - 1),
          {3 * kMiB, kMaxQueuedBytes / (3 * kMiB)}}) {
      RawSession session(address(), Parse<v1::OpenSessionRequest>(kind));
      // A call that gives up leaves its batch behind, and this one never ends.
      const auto leave = [&](const v1::SubmitRequest& batch) {
        grpc::ClientContext context;
        auto call = std::async(std::launch::async, [&] {
          v1::SubmitResponse reply;
          return FromGrpc(v1::DeviceService::Stub(session.channel())
                              .Submit(&context, batch, &reply));
        });
        while (call.wait_for(std::chrono::milliseconds(1)) !=
               std::future_status::ready) {
          if (session.Get().value().next_sequence() > batch.sequence()) {
            context.TryCancel();
          }
        }
        return call.get();
      };
      ASSERT_TRUE(
          Fails(leave(session.Next("ops { buffer_alloc { buffer: 1 size: 4 } } "
                                   "ops { copy_in { buffer: 1 bulk: 1 } }")),
                kCancelled));
      for (size_t i = 0; i <= fit; ++i) {
        v1::SubmitRequest batch = session.Next();
        batch.add_ops()
            ->mutable_copy_in()
            ->mutable_content()
            ->mutable_data()
            ->resize(bytes);
        ASSERT_TRUE(
            i < fit ? Fails(leave(batch), kCancelled)
                    : Fails(leave(batch), kResourceExhausted, "queue is full"));
      }
    }
  }
}

TEST_F(Capped, OpensAndCheckpointsPastALimitAreRefused) {
  const client::Client client = Connect();
  for (const auto& [request, text] :
       {std::pair<std::string, std::string>("lease { seconds: 86401 }",
                                            "lease"),
        {"wait { seconds: 86401 }", "wait"},
        {"recoverable: true max_replay { seconds: 86401 }", "max_replay"},
        {"request_id: '" + std::string(kMaxRequestIdBytes + 1, 'x') + "'",
         "request_id"}}) {
    EXPECT_TRUE(Fails(client.Open(Parse<v1::OpenSessionRequest>(request)),
                      kInvalidArgument, text));
  }
  client::Session session = client.Open().value();
  const client::Buffer buffer = session.Allocate(1);
  EXPECT_TRUE(
      Fails(session.Save(std::string(kMaxCheckpointNameBytes + 1, 'x'), {}),
            kInvalidArgument, "name"));
  EXPECT_TRUE(Fails(
      session.Save("x", {{std::string(kMaxNamedObjectsBytes, 'x'), &buffer}}),
      kInvalidArgument, "objects"));
}

TEST_F(Cluster, AClientAndAServerThatCannotWorkTogetherNameBothReleases) {
  v1::OpenSessionRequest later;
  later.mutable_unknown_fields()->AddVarint(999, 1);
  EXPECT_TRUE(Fails(
      Connect().Open(later), kInvalidArgument,
      absl::StrCat("this client is release ", Version(), ", and the server at ",
                   address(), ", release ", Version())));

  grpc::ClientContext context;
  internal::v1::RegisterResponse response;
  EXPECT_TRUE(Fails(
      FromGrpc(internal::v1::SchedulerService::Stub(Dial(address()))
                   .Register(&context,
                             Parse<internal::v1::RegisterRequest>(
                                 "protocol: 1 worker { version: '0.2.0' }"),
                             &response)),
      kFailedPrecondition,
      absl::StrCat("release 0.2.0 cannot work with a scheduler of release ",
                   Version())));
}

}  // namespace

}  // namespace farshore
