#include "tests/support/testing.h"

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>

#include "absl/log/absl_check.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/time/clock.h"
#include "common/clock.h"
#include "common/os/file.h"
#include "common/os/subprocess.h"
#include "google/protobuf/text_format.h"

namespace farshore {

testing::AssertionResult Fails(const absl::Status& status,
                               absl::StatusCode code, std::string_view text) {
  if (status.code() == code && absl::StrContains(status.message(), text)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "wanted " << code << " with \"" << text << "\", and got " << status;
}

testing::AssertionResult Fails(const absl::Status& status,
                               v1::ErrorReason reason, std::string_view text) {
  if (ReasonOf(status) == reason) return Fails(status, CodeOf(reason), text);
  return testing::AssertionFailure()
         << "wanted " << v1::ErrorReason_Name(reason) << ", and got " << status;
}

void ParseText(std::string_view text, google::protobuf::Message& message) {
  ABSL_CHECK(google::protobuf::TextFormat::ParseFromString(text, &message))
      << text;
}

bool Eventually(absl::FunctionRef<bool()> happened) {
  for (const absl::Time deadline = MonotonicNow() + absl::Minutes(1);
       MonotonicNow() < deadline; absl::SleepFor(absl::Milliseconds(10))) {
    if (happened()) return true;
  }
  return false;
}

std::vector<uint64_t> Seeds(size_t count, uint64_t first) {
  const char* chosen = std::getenv("FARSHORE_SEED");
  ABSL_CHECK(!chosen || absl::SimpleAtoi(chosen, &first))
      << "FARSHORE_SEED is no number";
  std::vector<uint64_t> seeds(chosen ? 1 : count);
  std::iota(seeds.begin(), seeds.end(), first);
  return seeds;
}

std::string RandomBytes(uint64_t size, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::string bytes(size + sizeof(uint64_t), '\0');
  for (uint64_t at = 0; at < size; at += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(&bytes[at], &word, sizeof word);
  }
  bytes.resize(size);
  return bytes;
}

std::vector<std::string> EnvironmentWith(std::vector<std::string> extra) {
  for (std::string& entry : Subprocess::CurrentEnvironment()) {
    if (!entry.starts_with("FARSHORE_ADDRESS=")) {
      extra.push_back(std::move(entry));
    }
  }
  return extra;
}

Finished RunProgram(const std::string& name, std::vector<std::string> arguments,
                    const std::vector<std::string>& environment) {
  const std::filesystem::path built = ExecutablePath().parent_path() / name;
  arguments.insert(arguments.begin(), exists(built) ? built.native() : name);
  const UniqueFd in = MemoryFile().value();
  const UniqueFd out = MemoryFile().value();
  const UniqueFd err = MemoryFile().value();
  const ExitStatus exit =
      Subprocess::Start({.program = "/usr/bin/env",
                         .arguments = std::move(arguments),
                         .environment = EnvironmentWith(environment),
                         .descriptors = {in.get(), out.get(), err.get()}})
          .value()
          ->Wait();
  EXPECT_EQ(exit.signal, 0) << name << " " << exit.ToString();
  const auto contents = [](const UniqueFd& file) {
    lseek(file.get(), 0, SEEK_SET);
    return ReadToEnd(file.get()).value();
  };
  return {exit.code, contents(out), contents(err)};
}

std::filesystem::path ExamplesFolder() {
  return ExecutablePath().parent_path() / "../examples/files";
}

}  // namespace farshore
