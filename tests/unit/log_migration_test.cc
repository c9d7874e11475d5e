#include "scheduler/recovery/log_migration.h"

#include <memory>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "scheduler/recovery/replay_log.h"
#include "storage/blobs/directory_store.h"
#include "tests/support/testing.h"

namespace farshore {

namespace {

class LogMigration : public testing::Test {
 protected:
  static internal::v1::StoredLog LogOf(int format, std::string_view ops) {
    return Parse<internal::v1::StoredLog>(
        absl::StrCat("format: ", format, " batches { fingerprint: 7 request { ",
                     ops, " } }"));
  }

  void ExpectMigrated(int format, std::string_view before,
                      std::string_view after) {
    internal::v1::StoredLog log = LogOf(format, before);
    ASSERT_OK(MigrateLog(session_, contents_, log));
    EXPECT_EQ(log.DebugString(), LogOf(1, after).DebugString());
  }

  const TemporaryDirectory folder_ = TemporaryDirectory::Create().value();
  const std::unique_ptr<DirectoryStore> blobs_ =
      DirectoryStore::Open({.path = folder_.path(), .capacity = kGiB}).value();
  const Contents contents_{*blobs_, kDefaultTenant};
  internal::v1::StoredSession session_;
};

TEST_F(LogMigration, TypedScalarsBecomeTheirBytes) {
  session_.mutable_fits()->set_api(v1::API_CUDA);
  ExpectMigrated(0, R"(
      ops { program_exec { threads: 32 args { buffer: 1 offset: 4 } args { i32: -2 }
        args { u32: 3 } args { i64: -1 } args { u64: 258 } args { f32: 1 }
        args { f64: -2 } args { raw: "ab" } } }
      ops { graph_record { graph: 1 ops { program_exec { threads: 8 args { u32: 0 } } }
        parameters { slots { arg: 0 } } parameters { slots { threads: true } } } }
      ops { graph_run { graph: 1 values { arg { u32: 5 } } values { parameter: 1 sizes: 4 } } })",
                 R"(
      ops { program_exec { threads: 32 args { buffer: 1 offset: 4 } args { raw: "\xfe\xff\xff\xff" }
        args { raw: "\3\0\0\0" } args { raw: "\xff\xff\xff\xff\xff\xff\xff\xff" }
        args { raw: "\2\1\0\0\0\0\0\0" } args { raw: "\0\0\x80\x3f" }
        args { raw: "\0\0\0\0\0\0\0\xc0" } args { raw: "ab" } } }
      ops { graph_record { graph: 1 ops { program_exec { threads: 8 args { raw: "\0\0\0\0" } } }
        parameters { slots { arg: 0 } } parameters { slots { threads: true } } } }
      ops { graph_run { graph: 1 values { arg { raw: "\5\0\0\0" } } values { parameter: 1 sizes: 4 } } })");
}

TEST_F(LogMigration, VulkanLosesItsThreadsAlsoForTheCheckpointsGraphs) {
  session_.mutable_fits()->set_api(v1::API_VULKAN);
  *session_.mutable_checkpoint()->mutable_objects() =
      contents_
          .Put(Parse<internal::v1::Objects>(R"(graphs { graph: 1
                parameters { slots { threads: true } }
                parameters { slots { groups: true } } })")
                   .SerializeAsCord())
          .value();
  // The second graph has the first one's number, and its parameters reversed.
  ExpectMigrated(0, R"(
      ops { program_exec { groups: 2 threads: 32 } }
      ops { graph_run { graph: 1 values { sizes: 8 } values { parameter: 1 sizes: 9 } } }
      ops { graph_record { graph: 1 ops { program_exec { threads: 8 } }
        parameters { slots { groups: true } } parameters { slots { threads: true } } } }
      ops { graph_run { graph: 1 values { sizes: 8 } values { parameter: 1 sizes: 9 } } })",
                 R"(
      ops { program_exec { groups: 2 } }
      ops { graph_run { graph: 1 values { parameter: 1 sizes: 9 } } }
      ops { graph_record { graph: 1 ops { program_exec { } }
        parameters { slots { groups: true } } parameters { slots { threads: true } } } }
      ops { graph_run { graph: 1 values { sizes: 8 } } })");
}

TEST_F(LogMigration, ThisReleasesLogsStayAndALaterOnesAreRefused) {
  session_.mutable_fits()->set_api(v1::API_VULKAN);
  constexpr std::string_view kLaunch =
      "ops { program_exec { threads: 1 args { u32: 3 } } }";
  ExpectMigrated(static_cast<int>(ReplayLog(*blobs_).ToProto().format()),
                 kLaunch, kLaunch);
  internal::v1::StoredLog later = LogOf(2, kLaunch);
  EXPECT_TRUE(Fails(MigrateLog(session_, contents_, later), kFailedPrecondition,
                    "format 2"));
}

}  // namespace

}  // namespace farshore
