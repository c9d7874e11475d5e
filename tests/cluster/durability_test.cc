// What the scheduler stores, through crashes, damage and eviction.

#include <atomic>
#include <csignal>
#include <fstream>
#include <future>
#include <thread>

#include "common/hash/digest.h"
#include "tests/cluster/cluster.h"

namespace farshore {

namespace {

std::vector<std::filesystem::path> BlobFilesIn(
    const std::filesystem::path& data) {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(
           data / "scheduler/blobs/default")) {
    if (entry.is_regular_file()) files.push_back(entry.path());
  }
  return files;
}

absl::StatusOr<std::string> Fetch(const client::Client& client,
                                  const std::string& digest) {
  v1::Content content;
  content.set_digest(digest);
  std::string bytes;
  const absl::Status status =
      client.blobs().Download(content, [&](const absl::Cord& piece) {
        absl::AppendCordToString(piece, &bytes);
        return absl::OkStatus();
      });
  return status.ok() ? absl::StatusOr<std::string>(bytes) : status;
}

// Damage that only a read finds.
void RotLargeBlobs(const std::filesystem::path& data) {
  for (const auto& file : BlobFilesIn(data)) {
    const auto modified = last_write_time(file);
    if (file_size(file) >= kMiB) std::fstream(file).seekp(9) << "rotten";
    last_write_time(file, modified);
  }
}

// By default, more than a store of 16 MiB holds.
void Flood(const client::Client& client, uint64_t seed,
           uint64_t mebibytes = 20) {
  for (uint64_t i = 0; i < mebibytes; ++i) {
    ASSERT_OK(client.blobs().Upload(RandomBytes(kMiB, (seed * 100) + i)));
  }
}

TEST_F(Cluster, AfterASigkillAcknowledgedBlobsAreWholeAndNoOtherIsPartial) {
  constexpr uint64_t kBlobs = 1000;
  const auto blob = [](uint64_t i) {
    return RandomBytes(1 + (i * 7919 * 101 % (5 * kMiB)), i);
  };
  std::vector<std::atomic<bool>> acknowledged(kBlobs);
  std::atomic<uint64_t> next = 0;
  for (int crash = 0; crash < 4; ++crash) {
    const client::Client client =
        Connect({.patience = absl::ZeroDuration(), .kept_upload_bytes = 0});
    std::vector<std::jthread> writers(6);
    for (std::jthread& writer : writers) {
      writer = std::jthread([&] {
        for (uint64_t i = next++;
             i < kBlobs && client.blobs().UploadWhole(blob(i)).ok();
             i = next++) {
          acknowledged[i] = true;
        }
      });
    }
    // Stopped first, to be sure that it dies with a blob half written.
    const auto in_a_write = [&, start = next.load()] {
      scheduler_->process().Signal(SIGCONT);
      absl::SleepFor(absl::Milliseconds(3));
      scheduler_->process().Signal(SIGSTOP);
      return next > start + 12 &&
             !is_empty(data_.path() / "scheduler/blobs/.incoming");
    };
    EXPECT_TRUE(Eventually(in_a_write));
    Kill(*scheduler_);
    writers.clear();
    for (const auto& file : BlobFilesIn(data_.path())) {
      EXPECT_EQ(Digest::Of(ReadFile(file).value()).Hex(), file.filename());
    }
    StartScheduler("127.0.0.1:0");
  }
  const client::Client client = Connect();
  for (uint64_t i = 0; i < next; ++i) {
    const absl::StatusOr<std::string> found =
        Fetch(client, Digest::Of(blob(i)).Hex());
    EXPECT_TRUE(found.ok()
                    ? *found == blob(i)
                    : !acknowledged[i] && absl::IsNotFound(found.status()))
        << i << " " << found.status();
  }
  EXPECT_GT(std::ranges::count_if(acknowledged, std::identity()), 20);
}

TEST_F(Cluster, AClientUploadsEvictedOrDamagedBlobsAgainByItself) {
  StartScheduler("127.0.0.1:0", {"--blob-capacity", "16MiB"});
  AddWorker({"--cache-capacity", "0"});
  const auto data = std::make_shared<const std::string>(RandomBytes(5 * kMiB));

  for (const bool copied : {true, false}) {
    const client::Client client =
        Connect({.kept_upload_bytes = copied ? kGiB : 0});
    const v1::Content content =
        client.blobs().Upload(*data, copied ? nullptr : data, nullptr).value();
    Tally tally(client);
    const client::Buffer buffer = tally.session().Allocate(data->size());
    for (const uint32_t round : {1, 2}) {
      round == 1 ? Flood(Connect(), copied ? 1 : 2)
                 : RotLargeBlobs(data_.path());
      tally.session().Fill(buffer);
      tally.Add(100);
      tally.session().Write(buffer, content);
      tally.Add(1000);
      std::string back(data->size(), '\0');
      ASSERT_OK(tally.session().Read(buffer, back));
      EXPECT_TRUE(back == *data);
      EXPECT_EQ(tally.AddAndRead(0).value(), 1100 * round);
    }
  }

  // Without the bytes, the error is the caller's.
  const client::Client forgetful = Connect({.kept_upload_bytes = 0});
  const v1::Content content = forgetful.blobs().Upload(*data).value();
  Flood(Connect(), 3);
  Tally tally(forgetful);
  ASSERT_OK(tally.AddAndRead());
  tally.session().Write(tally.session().Allocate(data->size()), content);
  EXPECT_TRUE(Fails(tally.AddAndRead(1000), v1::ERROR_REASON_MISSING_BLOBS));
  EXPECT_EQ(tally.AddAndRead().value(), 2);
}

TEST_F(Cluster, ADrainDoesNotRelyOnADamagedChunk) {
  const ServerProcess& worker = AddWorker();
  client::Session session =
      Connect()
          .Open(Parse<v1::OpenSessionRequest>("recoverable: true"))
          .value();
  const std::string data = RandomBytes(4 * kMiB);
  const client::Buffer buffer = session.Allocate(data.size());
  ASSERT_OK(session.Write(buffer, data));
  ASSERT_OK(session.Save("earlier", {}));
  RotLargeBlobs(data_.path());
  AddWorker();
  EXPECT_EQ(Command({"drain", worker.address()}).code, 0);
  EXPECT_TRUE(std::ranges::equal(session.Read<char>(buffer).value(), data));
}

TEST_F(Cluster, ALogDoesNotFillASmallStore) {
  StartScheduler("127.0.0.1:0", {"--blob-capacity", "16MiB"});
  AddWorker();
  client::Session session =
      Connect()
          .Open(Parse<v1::OpenSessionRequest>(
              "recoverable: true max_replay { seconds: 600 }"))
          .value();
  const client::Buffer buffer = session.Allocate(3 * kMiB);
  for (uint64_t seed = 0; seed < 12; ++seed) {
    ASSERT_OK(session.Write(buffer, RandomBytes(buffer.size(), seed)));
  }
}

TEST_F(Cluster, EvictionSparesWhatCheckpointsAndLogsNeed) {
  // A log this small forces no checkpoint in a store of this size.
  StartScheduler("127.0.0.1:0", {"--blob-capacity", "64MiB"});
  const ServerProcess& worker = AddWorker({"--cache-capacity", "0"});
  const client::Client client = Connect({.kept_upload_bytes = 0});
  const std::string data = RandomBytes(9 * kMiB);
  const auto third = [&](int i) {
    return std::string_view(data).substr(i * 3 * kMiB, 3 * kMiB);
  };
  client::Session session =
      client
          .Open(Parse<v1::OpenSessionRequest>(
              "recoverable: true max_replay { seconds: 600 }"))
          .value();
  const client::Buffer buffer = session.Allocate(data.size());
  ASSERT_OK(session.Write(buffer, third(0)));
  ASSERT_OK(session.Save("first", {{"buffer", &buffer}}));
  ASSERT_OK(session.Write(buffer.Slice(3 * kMiB), third(1)));
  session.Write(buffer.Slice(6 * kMiB),
                client.blobs().Upload(third(2)).value());
  ASSERT_OK(session.Sync());
  Flood(client, 1, 70);
  kill(bench::ProcessTree(worker.process().pid()).at(1), SIGKILL);
  EXPECT_TRUE(std::ranges::equal(session.Read<char>(buffer).value(), data));
  ASSERT_OK(session.Close());

  const std::string listen = address();
  Kill(*scheduler_);
  StartScheduler(listen, {"--blob-capacity", "16MiB"});
  Flood(client, 2);
  client::Session resumed =
      client.Open(Parse<v1::OpenSessionRequest>("checkpoint: 'first'")).value();
  EXPECT_TRUE(std::ranges::equal(
      resumed
          .Read<char>(resumed.TakeBuffer("buffer").value().Slice(0, 3 * kMiB))
          .value(),
      third(0)));
  const std::string chunk = Digest::Of(third(0).substr(0, kChunkBytes)).Hex();
  EXPECT_OK(Fetch(client, chunk));
  ASSERT_OK(client.DeleteCheckpoint("first"));
  Flood(client, 3);
  EXPECT_TRUE(Fails(Fetch(client, chunk), kNotFound));
}

TEST_F(Cluster, CheckpointsHaveNamesShareChunksAndAreNeverRestoredDamaged) {
  AddWorker();
  client::Session session = Connect().Open().value();
  client::Buffer before = session.Allocate(100);
  const client::Buffer buffer = session.Allocate(20 * kMiB);
  ASSERT_OK(session.Write(buffer, RandomBytes(buffer.size())));
  EXPECT_THAT(Command({"checkpoint", "save", session.id(), "día 1"}).out,
              HasSubstr("20 MiB"));
  const size_t files = BlobFilesIn(data_.path()).size();
  before = {};
  session.Fill(buffer.Slice(0, 1));
  EXPECT_TRUE(Fails(session.Save("día 1", {}), kAlreadyExists));
  EXPECT_TRUE(Fails(session.Save("", {}), kInvalidArgument, "name"));
  ASSERT_OK(session.Save("día 1", {}, /*replace=*/true));
  // One chunk, the manifest and the objects.
  EXPECT_EQ(BlobFilesIn(data_.path()).size(), files + 3);
  EXPECT_THAT(Command({"checkpoint", "list", "--json"}).out,
              HasSubstr("día 1"));

  const auto resume = [&](std::string_view more) {
    return Connect().Open(Parse<v1::OpenSessionRequest>(
        absl::StrCat("checkpoint: 'día 1' ", more)));
  };
  EXPECT_TRUE(Fails(resume("device { api: API_CUDA }"), kFailedPrecondition,
                    "resumes only on vulkan"));
  for (const auto& file : BlobFilesIn(data_.path())) {
    if (file_size(file) == kChunkBytes) resize_file(file, 1);
  }
  EXPECT_TRUE(Fails(resume(""), kDataLoss, "damaged"));
  ASSERT_OK(session.Save("repair", {}));
  EXPECT_OK(resume(""));
  EXPECT_EQ(Command({"checkpoint", "delete", "día 1"}).code, 0);
  EXPECT_TRUE(Fails(resume(""), kNotFound, "no checkpoint"));
}

TEST_F(Cluster, ABatchOnTheDirectPathWaitsForBlobsWhileTheSchedulerRestarts) {
  AddWorker();
  client::Session session =
      Connect({.path = client::Path::kDirect}).Open().value();
  const v1::Content content =
      Connect().blobs().Upload(std::string("ab")).value();
  const client::Buffer buffer = session.Allocate(2);
  const std::string listen = address();
  Kill(*scheduler_);
  session.Write(buffer, content);
  session.Flush();
  StartScheduler(listen);
  EXPECT_THAT(session.Read<char>(buffer).value(), ElementsAre('a', 'b'));
}

}  // namespace

}  // namespace farshore
