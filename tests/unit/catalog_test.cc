#include <string>
#include <vector>

#include "common/os/file.h"
#include "storage/catalog/sqlite_catalog.h"
#include "tests/support/testing.h"

namespace farshore {

namespace {

class Catalogs : public testing::Test {
 protected:
  // With `later` steps after this release's.
  absl::StatusOr<std::unique_ptr<Catalog>> Open(
      const std::vector<std::string_view>& later = {}) const {
    std::vector<std::string_view> steps(SqliteMigrations().begin(),
                                        SqliteMigrations().end());
    steps.insert(steps.end(), later.begin(), later.end());
    return OpenSqliteCatalog(folder_.path() / "catalog", steps);
  }

  const TemporaryDirectory folder_ = TemporaryDirectory::Create().value();
  const internal::v1::StoredSession session_ =
      Parse<internal::v1::StoredSession>(
          "spec { session_id: 's' epoch: 7 } worker: 'w'");
};

TEST_F(Catalogs,
       MigrationsRunOnceAndWhollyAndAnEarlierReleaseRefusesTheResult) {
  ASSERT_OK(Open().value()->PutSession(session_, Catalog::Survives::kPowerCut));
  EXPECT_TRUE(
      Fails(Open({"DELETE FROM sessions;", "nonsense;"}), kInternal, "syntax"));
  EXPECT_EQ(Open().value()->Start().value().sessions.size(), 1);
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(Open({"ALTER TABLE sessions ADD COLUMN more;"})
                  .value()
                  ->Start()
                  .value()
                  .sessions.size(),
              1);
  }
  EXPECT_TRUE(Fails(
      Open(), kFailedPrecondition,
      absl::StrCat("has schema version ", SqliteMigrations().size() + 1)));
}

TEST_F(Catalogs, OneOfTheFirstSchemaKeepsItsRowsAndTakesJobs) {
  ASSERT_OK(
      OpenSqliteCatalog(folder_.path() / "catalog", SqliteMigrations().first(1))
          .value()
          ->PutSession(session_, Catalog::Survives::kPowerCut));
  const auto catalog = OpenSqliteCatalog(folder_.path() / "catalog").value();
  EXPECT_EQ(catalog->Start().value().sessions.size(), 1);
  EXPECT_THAT(catalog->LoadJobs().value(), IsEmpty());
}

TEST_F(Catalogs, AFileThatIsNoCatalogIsLeftAlone) {
  const std::string text(200, 'x');
  ASSERT_OK(WriteFile(folder_.path() / "catalog", text));
  EXPECT_TRUE(Fails(Open(), kInternal, "not a database"));
  EXPECT_EQ(ReadFile(folder_.path() / "catalog").value(), text);
}

}  // namespace

}  // namespace farshore
