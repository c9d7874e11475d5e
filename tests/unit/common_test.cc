#include <random>

#include "absl/strings/ascii.h"
#include "common/hash/digest.h"
#include "common/names.h"
#include "common/os/file.h"
#include "common/text.h"
#include "farshore/v1/job_service.pb.h"
#include "protocol/manifest.h"
#include "rpc/address.h"
#include "tests/support/testing.h"

namespace farshore {

namespace {

constexpr std::string_view kAbc =
    "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

TEST(Digest, IsWhatSha256sumPrints) {
  EXPECT_EQ(Digest::Of("abc").Hex(), kAbc);
  EXPECT_EQ(Digest(), Digest::Of(""));
  EXPECT_EQ(Digest::Parse(kAbc).value(), Digest::Of("abc"));
  for (const std::string& bad :
       {std::string(), absl::AsciiStrToUpper(kAbc), absl::StrCat(kAbc, "0"),
        absl::StrCat("../", kAbc.substr(3))}) {
    EXPECT_TRUE(Fails(Digest::Parse(bad), kInvalidArgument)) << bad;
  }
}

TEST(Names, AreTheContractsWithoutTheirPrefix) {
  EXPECT_EQ(NameOf(v1::API_CUDA), "cuda");
  EXPECT_EQ(NameOf(v1::JOB_STATE_TIMED_OUT), "timed_out");
  EXPECT_EQ(NameOf(static_cast<v1::Language>(99)), "number 99");
  EXPECT_EQ(ValueNamed<v1::Api>("Vulkan"), v1::API_VULKAN);
  for (const char* none : {"", "unspecified", "API_CUDA", "metal"}) {
    EXPECT_EQ(ValueNamed<v1::Api>(none), std::nullopt) << none;
  }
}

TEST(Manifest, HasTheFormatOfTheContract) {
  const std::vector<Chunk> chunks = {{Digest::Of("abc"), 3},
                                     {Digest::Of("abc"), 3}};
  const std::string text =
      absl::StrCat("farshore-manifest 1\n", kAbc, " 3\n", kAbc, " 3\n");
  EXPECT_EQ(FormatManifest(chunks), text);
  EXPECT_EQ(ParseManifest(text).value(), chunks);
  EXPECT_TRUE(Fails(ParseManifest(text.substr(0, text.size() - 1)),
                    kInvalidArgument, "cut off"));
  EXPECT_TRUE(Fails(ParseManifest("farshore-manifest 2\n"), kInvalidArgument,
                    "first line"));
  EXPECT_TRUE(
      Fails(ParseManifest(absl::StrCat(text, kAbc, " ", UINT64_MAX, "\n")),
            kInvalidArgument, "line 4"));
}

TEST(CleanText, MakesAnyBytesFitAProtobufString) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    v1::Content content;
    content.set_text(CleanText(seed % 2 == 0
                                   ? RandomBytes(300, seed)
                                   : "é€é€é€é€é€é€é€é€é€é€é€é€é€é€é€é€é€é€é€é€",
                               64 + seed));
    EXPECT_LE(content.text().size(), 64 + seed);
    EXPECT_TRUE(v1::Content().ParseFromString(content.SerializeAsString()))
        << seed;
  }
  EXPECT_EQ(CleanText("naïve", 100), "naïve");
}

TEST(WriteFile, LeavesTheOldFileIfItFails) {
  const TemporaryDirectory folder = TemporaryDirectory::Create().value();
  const std::filesystem::path path = folder.path() / "file";
  ASSERT_OK(WriteFile(path, "old"));
  EXPECT_TRUE(Fails(WriteFile(path,
                              [](int fd) {
                                return WriteAll(fd, "new").ok()
                                           ? absl::DataLossError("")
                                           : absl::OkStatus();
                              }),
                    kDataLoss));
  EXPECT_EQ(ReadFile(path).value(), "old");
  EXPECT_EQ(
      std::ranges::distance(std::filesystem::directory_iterator(folder.path())),
      1);
}

TEST(Address, KnowsWhatIsLoopback) {
  for (const char* text :
       {"127.0.0.1:0", "127.9.9.9:65535", "localhost:1", "[::1]:1"}) {
    EXPECT_TRUE(Address::Parse(text).value().loopback()) << text;
  }
  for (const char* text :
       {"0.0.0.0:1", "[::]:1", "128.0.0.1:1", "127.0.0.1.example:1"}) {
    EXPECT_FALSE(Address::Parse(text).value().loopback()) << text;
  }
  for (const char* text : {"", "7433", ":7433", "host:", "host:65536",
                           "host:-1", "::1:5", "http://host:1"}) {
    EXPECT_TRUE(Fails(Address::Parse(text), kInvalidArgument, "HOST:PORT"))
        << text;
  }
}

}  // namespace

}  // namespace farshore
