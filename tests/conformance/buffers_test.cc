#include <future>
#include <latch>
#include <random>
#include <thread>

#include "tests/conformance/conformance.h"

namespace farshore {

namespace {

using client::Buffer;
using client::Session;

std::string ReadAll(Session& session, const client::Range& range) {
  std::string bytes(range.size, '?');
  EXPECT_OK(session.Read(range, bytes));
  return bytes;
}

TEST_P(Conformance, NewBuffersOfEveryKindReadAsZeros) {
  Session session = Open();
  for (const client::BufferOptions options :
       {client::BufferOptions{}, {.host_visible = true}, {.uncached = true}}) {
    for (const uint64_t size : {0, 1, 7, 4096, 4096, 300'001}) {
      const Buffer buffer = session.Allocate(size, options);
      EXPECT_TRUE(ReadAll(session, buffer) == std::string(size, '\0')) << size;
      // The next one may get this memory.
      const std::string data = RandomBytes(size);
      ASSERT_OK(session.Write(buffer, data));
      EXPECT_TRUE(ReadAll(session, buffer) == data) << size;
    }
  }
}

TEST_P(Conformance, RandomWritesFillsAndCopiesMatchAModel) {
  constexpr uint64_t kSize = 257;
  Session session = Open();
  const std::array buffers = {session.Allocate(kSize),
                              session.Allocate(kSize, {.uninitialized = true})};
  session.Fill(buffers[1]);
  std::array<std::string, 2> model = {std::string(kSize, '\0'),
                                      std::string(kSize, '\0')};
  std::mt19937 random(7);
  for (int step = 0; step < 600; ++step) {
    const size_t to = random() % 2;
    const uint64_t unit = uint64_t{1} << (random() % 3);
    const uint64_t offset = random() % kSize / unit * unit;
    const uint64_t size = random() % (kSize - offset + 1) / unit * unit;
    const Buffer view = session.View(buffers[to].Slice(offset, size));
    std::string bytes = RandomBytes(size, step);
    if (step % 3 == 0) {
      ASSERT_OK(session.Write(view, bytes));
    } else if (step % 3 == 1) {
      const std::string pattern = RandomBytes(unit, step);
      for (uint64_t i = 0; i < size; ++i) bytes[i] = pattern[i % unit];
      session.Fill(view, pattern);
    } else {
      const uint64_t from = random() % (kSize - size + 1);
      bytes = model[1 - to].substr(from, size);
      session.Copy(view, buffers[1 - to].Slice(from, size));
    }
    model[to].replace(offset, size, bytes);
    if (step % 50 == 49) {
      ASSERT_EQ(ReadAll(session, buffers[to]), model[to]) << "step " << step;
    }
  }
}

TEST_P(Conformance, AViewKeepsItsMemoryAndItsShareOfTheBudget) {
  Session session = Open("memory: 1000000");
  Buffer whole = session.Allocate(800'000);
  ASSERT_OK(session.Write(whole.Slice(10), std::string("kept")));
  Buffer view = session.View(whole.Slice(10, 4));
  whole = {};
  EXPECT_EQ(ReadAll(session, view), "kept");

  whole = session.Allocate(800'000);
  EXPECT_TRUE(
      Fails(session.Sync(), v1::ERROR_REASON_OUT_OF_MEMORY, "out of memory"));
  view = {};
  whole = session.Allocate(800'000);
  EXPECT_OK(session.Sync());
}

TEST_P(Conformance, TooMuchMemoryIsAnErrorThatTheSessionSurvives) {
  Session session = Open();
  for (const uint64_t size :
       {UINT64_MAX, uint64_t{1} << 63, session.device().memory() + 1}) {
    const Buffer buffer = session.Allocate(size);
    EXPECT_TRUE(Fails(session.Sync(), v1::ERROR_REASON_OUT_OF_MEMORY)) << size;
  }
  EXPECT_EQ(ReadAll(session, session.Allocate(3)), std::string(3, '\0'));
}

TEST_P(Conformance, AHundredMebibytesGoInAndOutByBothPaths) {
  const std::string data = RandomBytes((100 * kMiB) + 3);
  for (const client::Path path :
       {client::Path::kDirect, client::Path::kRelay}) {
    Session session = Connect({.path = path}).Open(Request()).value();
    const Buffer buffer = session.Allocate(data.size() + 2);
    ASSERT_OK(session.Write(buffer.Slice(1), data));
    EXPECT_TRUE(ReadAll(session, buffer) == '\0' + data + '\0');
    EXPECT_EQ(session.direct(), path == client::Path::kDirect);
  }
}

TEST_P(Conformance, BlobsGoIntoBuffersAndOutAgain) {
  const client::Blobs blobs = Connect().blobs();
  Session session = Open();
  for (const uint64_t size :
       {uint64_t{0}, uint64_t{5}, kChunkBytes, (3 * kChunkBytes) + 1}) {
    const std::string data = RandomBytes(size, size);
    const Buffer buffer = session.Allocate(size);
    const v1::Content uploaded = blobs.Upload(data).value();
    session.Write(buffer, uploaded);
    EXPECT_TRUE(ReadAll(session, buffer) == data) << size;

    session.Fill(buffer.Slice(0, std::min<uint64_t>(size, 1)),
                 std::string("x"));
    absl::Cord stored;
    ASSERT_OK(blobs.Download(session.Store(buffer).value(),
                             [&](const absl::Cord& piece) {
                               stored.Append(piece);
                               return absl::OkStatus();
                             }));
    EXPECT_TRUE(stored == (size > 0 ? "x" + data.substr(1) : "")) << size;
  }
}

TEST_P(Conformance, AnExportIsASnapshotForOneImport) {
  Session source = Open();
  v1::OpenSessionRequest elsewhere;
  elsewhere.mutable_device()->set_id(
      Connect().ListDevices().value().back().id());
  Session far = Connect().Open(elsewhere).value();
  Session near = Open();
  ASSERT_NE(far.device().worker(), source.device().worker());

  const std::string data = RandomBytes((5 * kMiB) + 1);
  const Buffer from = source.Allocate(data.size());
  for (Session* receiver : {&far, &near, &source}) {
    ASSERT_OK(source.Write(from, data));
    const std::string ticket = source.Export(from).value();
    source.Fill(from);
    ASSERT_OK(source.Sync());

    const Buffer to = receiver->Allocate(data.size());
    receiver->Import(to, ticket);
    EXPECT_TRUE(ReadAll(*receiver, to) == data);
    receiver->Import(to, ticket);
    EXPECT_TRUE(Fails(receiver->Sync(), kNotFound));
  }
}

TEST_P(Conformance, ThreeSessionsPassBuffersRoundARing) {
  constexpr uint32_t kRounds = 1000;
  const std::vector<v1::Device> devices = Connect().ListDevices().value();
  std::array<std::vector<std::promise<std::string>>, 3> tickets;
  for (auto& row : tickets) row.resize(kRounds);
  std::latch done(3);
  std::vector<std::jthread> members;
  for (uint32_t index = 0; index < 3; ++index) {
    v1::OpenSessionRequest request;
    request.mutable_device()->set_id(devices[index % devices.size()].id());
    members.emplace_back(
        [&, index, session = Connect().Open(request).value()]() mutable {
          const client::Program affine =
              session.Compile(kAffine.For(session.device()));
          const Buffer token = session.Allocate(4);
          session.Launch(affine, {}, {token, 0U, index * 1'000'000});
          // All three export before any imports.
          for (uint32_t round = 0; round < kRounds; ++round) {
            session.Launch(affine, {}, {token, 1U, 1U});
            const absl::StatusOr<std::string> ticket = session.Export(token);
            EXPECT_OK(ticket);
            tickets[(index + 1) % 3][round].set_value(ticket.value_or(""));
            session.Import(token, tickets[index][round].get_future().get());
          }
          const uint32_t origin = (index + 3 - (kRounds % 3)) % 3;
          EXPECT_THAT(
              session.Read<uint32_t>(token).value_or(std::vector<uint32_t>()),
              ElementsAre((origin * 1'000'000) + kRounds));
          // Its last export has to last until its neighbour has taken it.
          done.arrive_and_wait();
        });
  }
}

}  // namespace

}  // namespace farshore
