#include "scheduler/catalog_queue.h"

#include <atomic>

#include "absl/synchronization/notification.h"
#include "common/os/file.h"
#include "storage/catalog/sqlite_catalog.h"
#include "tests/support/testing.h"

namespace farshore {

namespace {

class QueuedWrites : public testing::Test {
 protected:
  // A write that notes `text`, unless the database is away.
  uint64_t Put(CatalogQueue& queue, const std::string& row,
               const std::string& text,
               std::shared_ptr<const void> keep = nullptr) {
    return queue.Put(
        row, Catalog::Survives::kCrash,
        [this, text](Catalog&, Catalog::Survives) {
          if (away_) return absl::UnavailableError("it is away");
          written_.push_back(text);
          return absl::OkStatus();
        },
        std::move(keep));
  }

  const TemporaryDirectory folder_ = TemporaryDirectory::Create().value();
  const std::unique_ptr<SqlCatalog> catalog_ =
      OpenSqliteCatalog(folder_.path() / "catalog").value();
  std::atomic<bool> away_ = false;
  std::vector<std::string> written_;
};

TEST_F(QueuedWrites, RowsGoInOrderAndOnlyTheirLatestFormIsWritten) {
  CatalogQueue queue(*catalog_, /*threaded=*/false);
  const uint64_t first = Put(queue, "a", "a1");
  const uint64_t other = Put(queue, "b", "b1");
  Put(queue, "a", "a2");
  EXPECT_FALSE(queue.IsStored("a", first));
  ASSERT_OK(queue.Flush("a"));
  EXPECT_TRUE(queue.IsStored("a", first));
  EXPECT_FALSE(queue.IsStored("b", other));
  ASSERT_OK(queue.Flush());
  EXPECT_THAT(written_, ElementsAre("a2", "b1"));
}

TEST_F(QueuedWrites, AFailedWriteIsRepeatedAndKeepsItsPinsUntilStored) {
  CatalogQueue queue(*catalog_, /*threaded=*/true);
  away_ = true;
  auto pins = std::make_shared<int>();
  const std::weak_ptr<int> pinned = pins;
  const uint64_t version = Put(queue, "a", "a1", std::move(pins));
  EXPECT_TRUE(Fails(queue.Flush("a"), kUnavailable, "the catalog: it is away"));
  EXPECT_TRUE(Fails(queue.problem(), kUnavailable, "it is away"));
  EXPECT_EQ(queue.pending_writes(), 1);
  EXPECT_FALSE(pinned.expired());

  away_ = false;
  ASSERT_TRUE(Eventually([&] { return queue.IsStored("a", version); }));
  EXPECT_OK(queue.problem());
  EXPECT_TRUE(pinned.expired());
  EXPECT_THAT(written_, ElementsAre("a1"));
}

TEST_F(QueuedWrites, BehindAWriteThatHangsACallFailsAndNeverRuns) {
  absl::Notification hanging;
  absl::Notification thawed;
  CatalogQueue queue(*catalog_, /*threaded=*/true);
  queue.Put("a", Catalog::Survives::kCrash, [&](Catalog&, Catalog::Survives) {
    hanging.Notify();
    thawed.WaitForNotification();
    return absl::OkStatus();
  });
  hanging.WaitForNotification();
  int runs = 0;
  const auto call = [&] { return queue.Call<int>([&] { return ++runs; }); };
  EXPECT_TRUE(Fails(call(), kUnavailable, "has not answered"));
  EXPECT_FALSE(queue.problem().ok());
  Put(queue, "b", "b1");
  EXPECT_TRUE(Fails(queue.Commit("b"), kUnavailable, "is not stored yet"));

  thawed.Notify();
  ASSERT_TRUE(Eventually([&] { return queue.pending_writes() == 0; }));
  EXPECT_EQ(call().value_or(0), 1);
  EXPECT_THAT(written_, ElementsAre("b1"));
}

}  // namespace

}  // namespace farshore
