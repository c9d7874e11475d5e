#include <regex>
#include <set>
#include <string>

#include "common/os/file.h"
#include "tests/support/testing.h"

namespace farshore {

namespace {

std::set<std::string> NamesIn(const std::string& file, const std::regex& name) {
  const std::string text = ReadFile(FARSHORE_SOURCE_DIR "/" + file).value();
  return {std::sregex_token_iterator(text.begin(), text.end(), name, 1), {}};
}

TEST(Limits, TheManualListsThoseOfTheCode) {
  const std::regex constant(R"( (k\w+) =)");
  std::set<std::string> defined = NamesIn("protocol/limits.h", constant);
  defined.merge(NamesIn("cli/jobfile/file_limits.h", constant));
  EXPECT_THAT(defined, testing::Contains("kMaxOpsPerBatch"));
  EXPECT_THAT(NamesIn("docs/limits.md", std::regex(R"(`(k[A-Z]\w+)`)")),
              testing::ContainerEq(defined));
}

}  // namespace

}  // namespace farshore
