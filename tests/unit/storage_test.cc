#include <fstream>
#include <functional>
#include <future>

#include "common/os/file.h"
#include "protocol/limits.h"
#include "storage/blobs/caching_store.h"
#include "storage/blobs/chunk_prefetcher.h"
#include "storage/blobs/directory_store.h"
#include "storage/blobs/resumable_writes.h"
#include "storage/data_directory.h"
#include "storage/program_index.h"
#include "tests/support/testing.h"

namespace farshore {

namespace {

constexpr uint64_t kBlock = 4 * kKiB;

class Storage : public testing::Test {
 protected:
  std::unique_ptr<DirectoryStore> OpenStore(const std::string& name,
                                            uint64_t blocks) const {
    return DirectoryStore::Open(
               {.path = folder_.path() / name, .capacity = blocks * kBlock})
        .value();
  }

  Digest Put(std::string_view data) const {
    return store_->Put(tenant_, absl::Cord(data)).value();
  }
  bool Has(std::string_view data) const {
    return store_->Find(tenant_, Digest::Of(data)).has_value();
  }
  absl::StatusOr<std::string> Read(BlobStore& store,
                                   std::string_view data) const {
    return ReadWholeBlob(store, tenant_, Digest::Of(data), kGiB);
  }

  const Tenant tenant_ = "a";
  const TemporaryDirectory folder_ = TemporaryDirectory::Create().value();
  std::unique_ptr<DirectoryStore> store_ = OpenStore("store", 3);
};

TEST_F(Storage, APrefetcherFetchesOneWindowAheadAndReportsErrorsInTurn) {
  const auto origin = OpenStore("origin", 1000);
  const auto cache = OpenStore("cache", 1000);
  CachingStore store(*cache, *origin);
  constexpr size_t kWindow = ChunkPrefetcher::kWindow;
  constexpr size_t kLarge = kWindow + 5;
  constexpr size_t kMissing = kWindow + 7;
  std::vector<std::string> blobs;
  std::vector<Chunk> chunks;
  for (size_t i = 0; i < 3 * kWindow; ++i) {
    const std::string& blob =
        blobs.emplace_back(RandomBytes(i == kLarge ? kChunkBytes + 1 : 9, i));
    chunks.push_back({Digest::Of(blob), blob.size()});
    if (i != kMissing) ASSERT_OK(origin->Put(tenant_, absl::Cord(blob)));
  }
  const auto cached = [&] {
    return std::ranges::count_if(chunks, [&](const Chunk& chunk) {
      return cache->Find(tenant_, chunk.digest).has_value();
    });
  };
  {
    const ChunkPrefetcher unread(store, tenant_, chunks);
    EXPECT_TRUE(Eventually([&] { return cached() >= std::ssize(chunks) / 3; }));
  }
  EXPECT_EQ(cached(), kWindow);

  ChunkPrefetcher prefetcher(store, tenant_, chunks);
  for (size_t i = 0; i < 2 * kWindow; ++i) {
    absl::Cord got;
    const absl::Status read = prefetcher.Read(i, [&](const absl::Cord& piece) {
      got.Append(piece);
      return absl::OkStatus();
    });
    EXPECT_EQ(absl::IsNotFound(read), i == kMissing);
    EXPECT_TRUE(got == (i == kMissing ? "" : blobs[i])) << i;
  }
}

TEST_F(Storage, BlobsBelongToTheirTenantAndOutliveTheStore) {
  const Digest digest = Put("kept");
  auto unfinished =
      store_->StartWrite(tenant_, Digest::Of("cut off"), 7).value();
  ASSERT_OK(unfinished->Append(absl::Cord("cut")));
  // As after a crash: the first store has not cleaned up.
  const auto reopened = OpenStore("store", 3);
  EXPECT_EQ(Read(*reopened, "kept").value(), "kept");
  EXPECT_EQ(Read(*reopened, "").value(), "");
  EXPECT_TRUE(Fails(Read(*reopened, "cut off"), kNotFound));
  EXPECT_FALSE(reopened->Find("b", digest));
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path() / "store/.incoming"));
}

TEST_F(Storage, AWrongDigestStoresNothing) {
  EXPECT_TRUE(Fails(
      store_->PutVerified(tenant_, Digest::Of("right"), absl::Cord("wrong")),
      kInvalidArgument, "wrong digest"));
  const auto writer =
      store_->StartWrite(tenant_, Digest::Of("right"), 5).value();
  ASSERT_OK(writer->Append(absl::Cord("wrong")));
  EXPECT_TRUE(Fails(writer->Commit(), kInvalidArgument, "wrong digest"));
  EXPECT_FALSE(Has("right") || Has("wrong"));
}

TEST_F(Storage, EvictionTakesTheLeastRecentlyUsedThatNobodyHolds) {
  const Digest held = Put("held");
  const BlobHold hold = store_->Hold(tenant_, {&held, 1}).value();
  Put("used");
  Put("unused");
  EXPECT_TRUE(Has("used"));
  Put("new");
  EXPECT_FALSE(Has("unused"));

  // What cannot fit evicts nothing.
  EXPECT_TRUE(Fails(store_->Put(tenant_, absl::Cord(RandomBytes(3 * kBlock))),
                    kResourceExhausted));
  EXPECT_TRUE(Has("held") && Has("used") && Has("new"));
}

TEST_F(Storage, ADamagedBlobIsNeverServedAndAnUploadRepairsIt) {
  namespace fs = std::filesystem;
  const std::string data = RandomBytes((2 * kPieceBytes) + 5);
  const std::string hex = Digest::Of(data).Hex();
  const fs::path file = folder_.path() / "store/a" / hex.substr(0, 2) / hex;
  const auto flip = [&] {
    std::fstream(file)
        .seekp(kPieceBytes + 1)
        .put(static_cast<char>(~data[kPieceBytes + 1]));
  };
  const auto rot = [&] {
    const fs::file_time_type modified = last_write_time(file);
    flip();
    last_write_time(file, modified);
  };
  const std::vector<std::function<void()>> damages = {
      flip,
      rot,
      [&] { resize_file(file, 7); },
      [&] { resize_file(file, 0); },
      [&] { resize_file(file, data.size() + 1); },
      [&] { remove(file); }};
  for (const bool restart : {false, true}) {
    for (const auto& damage : damages) {
      store_ = OpenStore("store", 600);
      const Digest digest = Put(data);
      damage();
      if (restart) store_ = OpenStore("store", 600);
      std::string served;
      EXPECT_TRUE(Fails(store_->Read(tenant_, digest, 3,
                                     [&](const absl::Cord& piece) {
                                       absl::AppendCordToString(piece, &served);
                                       return absl::OkStatus();
                                     }),
                        kNotFound));
      EXPECT_TRUE(served == data.substr(3, served.size()));
      EXPECT_FALSE(Has(data));
      // There is room for one copy only.
      Put(data);
      EXPECT_TRUE(Read(*store_, data).value() == data);
    }
  }

  // No read has to find the damage first.
  rot();
  Put(data);
  EXPECT_TRUE(Read(*store_, data).value() == data);

  const auto origin = OpenStore("origin", 600);
  ASSERT_OK(origin->Put(tenant_, absl::Cord(data)));
  CachingStore caching(*store_, *origin);
  rot();
  EXPECT_TRUE(Read(caching, data).value() == data);
}

TEST_F(Storage, AWriteResumesWhereItStopped) {
  ResumableWrites writes(*store_);
  const auto open = [&] {
    return writes.Open(tenant_, Digest::Of("abcdef"), 6).value();
  };
  ASSERT_OK(open().Add(0, absl::Cord("abc")));
  EXPECT_FALSE(Has("abcdef"));
  EXPECT_TRUE(Fails(open().Add(4, absl::Cord("ef")), kFailedPrecondition));
  EXPECT_EQ(open().committed(), 3);
  ASSERT_OK(open().Add(2, absl::Cord("cdef")));
  EXPECT_EQ(Read(*store_, "abcdef").value(), "abcdef");
  EXPECT_TRUE(open().complete());
}

TEST_F(Storage, ACacheKeepsWhatFitsAndPassesTheRestThrough) {
  const auto cache = OpenStore("cache", 1);
  CachingStore caching(*cache, *store_);
  for (const std::string& data :
       {std::string("small"), RandomBytes(2 * kBlock)}) {
    const Digest digest = Put(data);
    EXPECT_EQ(Read(caching, data).value(), data);
    EXPECT_EQ(cache->Find(tenant_, digest).has_value(), data == "small");
  }
  Put(RandomBytes(3 * kBlock));
  ASSERT_FALSE(Has("small"));
  EXPECT_EQ(Read(caching, "small").value(), "small");
}

TEST_F(Storage, OneCallerCompilesAProgramAndTheNextFindsIt) {
  DirectoryProgramIndex index(folder_.path() / "programs", *store_);
  const Digest key = Digest::Of("source");
  auto first = index.Claim(tenant_, key, NeverStop).value();
  EXPECT_FALSE(first->found());
  EXPECT_TRUE(
      Fails(index.Claim(tenant_, key, [] { return true; }), kCancelled));
  auto second = std::async(std::launch::async, [&] {
    return index.Claim(tenant_, key, NeverStop).value()->found();
  });
  ASSERT_OK(first->Publish(Put("code")));
  first.reset();
  EXPECT_EQ(second.get(), Digest::Of("code"));

  Put(RandomBytes(3 * kBlock));
  EXPECT_FALSE(index.Claim(tenant_, key, NeverStop).value()->found());
}

TEST_F(Storage, ADataFolderHasOneOwnerAndAVersion) {
  const std::filesystem::path path = folder_.path() / "data";
  {
    const DataDirectory owner = DataDirectory::Open(path).value();
    EXPECT_TRUE(
        Fails(DataDirectory::Open(path), kFailedPrecondition, "in use"));
  }
  EXPECT_EQ(ReadFile(path / "FORMAT").value(), "farshore-data 1\n");
  EXPECT_OK(DataDirectory::Open(path));
  ASSERT_OK(WriteFile(path / "FORMAT", "farshore-data 2\n"));
  EXPECT_TRUE(
      Fails(DataDirectory::Open(path), kFailedPrecondition, "farshore-data 2"));
}

TEST(ProgramIndex, AClaimThatIsNeverGivenBackLapses) {
  const auto folder = TemporaryDirectory::Create().value();
  const auto blobs =
      DirectoryStore::Open({.path = folder.path() / "blobs", .capacity = kMiB})
          .value();
  DirectoryProgramIndex index(folder.path() / "programs", *blobs,
                              absl::Milliseconds(100));
  const auto claim = [&] {
    return index.Claim("a", Digest::Of("key"), [] { return false; }).value();
  };
  const auto frozen = claim();
  const auto second = claim();
  EXPECT_EQ(second->found(), std::nullopt);
  const Digest compiled = blobs->Put("a", absl::Cord("compiled")).value();
  ASSERT_OK(second->Publish(compiled));
  EXPECT_EQ(claim()->found(), compiled);
}

}  // namespace

}  // namespace farshore
