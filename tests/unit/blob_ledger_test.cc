#include "storage/blobs/blob_ledger.h"

#include "tests/support/testing.h"

namespace farshore {
namespace {

// A store of 100 bytes, of which tenant "small" may have 30.
class Ledger : public testing::Test {
 protected:
  static BlobLedger::Key Key(const Tenant& tenant, std::string_view name) {
    return {tenant, Digest::Of(name)};
  }

  absl::StatusOr<std::vector<BlobLedger::Key>> Put(const Tenant& tenant,
                                                   std::string_view name,
                                                   uint64_t bytes) {
    auto evicted = ledger_.Reserve(tenant, bytes);
    if (!evicted.ok()) return evicted;
    ledger_.Unreserve(tenant, bytes);
    ledger_.Add(Key(tenant, name), bytes, /*fresh=*/true);
    return evicted;
  }

  absl::Time now_ = absl::UnixEpoch();
  BlobLedger ledger_{100,
                     [](const Tenant& tenant) {
                       internal::v1::Quota quota;
                       quota.set_stored_bytes(tenant == "small" ? 30 : 0);
                       return quota;
                     },
                     [this] { return now_; }};
};

TEST_F(Ledger, AQuotaEvictsOnlyTheTenantsOwnOldIdleBlobs) {
  ASSERT_OK(Put("large", "a", 10));
  ASSERT_OK(Put("small", "a", 15));
  ASSERT_OK(Put("small", "b", 15));
  EXPECT_TRUE(Fails(Put("small", "c", 10), kResourceExhausted, "stored bytes"));

  now_ += BlobLedger::kQuotaGrace;
  ledger_.Hold(Key("small", "a"));
  EXPECT_TRUE(Fails(Put("small", "c", 20), kResourceExhausted, "stored bytes"));
  EXPECT_EQ(ledger_.BytesOf(Key("small", "b")), 15);
  EXPECT_THAT(Put("small", "c", 10).value(), ElementsAre(Key("small", "b")));
  EXPECT_THAT(ledger_.Usage().bytes, ElementsAre(testing::Pair("large", 10),
                                                 testing::Pair("small", 25)));
}

TEST_F(Ledger, AFullStoreEvictsTheLeastRecentlyUsedOfAnyTenant) {
  ASSERT_OK(Put("large", "a", 40));
  ASSERT_OK(Put("small", "a", 20));
  ASSERT_OK(Put("large", "b", 40));
  ledger_.Hold(Key("large", "a"));
  ledger_.Release(Key("large", "a"));
  EXPECT_THAT(Put("large", "c", 50).value(),
              ElementsAre(Key("small", "a"), Key("large", "b")));
}

}  // namespace
}  // namespace farshore
