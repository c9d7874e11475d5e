#ifndef FARSHORE_TESTS_SUPPORT_TESTING_H_
#define FARSHORE_TESTS_SUPPORT_TESTING_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "google/protobuf/message.h"
#include "gtest/gtest.h"
#include "protocol/errors.h"
#include "protocol/limits.h"

#define ASSERT_OK(result) \
  ASSERT_EQ(::farshore::StatusOf(result), absl::OkStatus())
#define EXPECT_OK(result) \
  EXPECT_EQ(::farshore::StatusOf(result), absl::OkStatus())

namespace farshore {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using enum absl::StatusCode;

inline absl::Status StatusOf(const absl::Status& status) { return status; }
inline absl::Status StatusOf(const v1::SubmitResponse& reply) {
  return reply.has_error() ? ToStatus(reply.error()) : absl::OkStatus();
}
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// An error with this code or v1::ErrorReason, whose message has `text` in it.
testing::AssertionResult Fails(const absl::Status& status,
                               absl::StatusCode code,
                               std::string_view text = "");
testing::AssertionResult Fails(const absl::Status& status,
                               v1::ErrorReason reason,
                               std::string_view text = "");
template <typename T>
testing::AssertionResult Fails(const absl::StatusOr<T>& result, auto kind,
                               std::string_view text = "") {
  return Fails(result.status(), kind, text);
}

void ParseText(std::string_view text, google::protobuf::Message& message);
template <typename Message>
Message Parse(std::string_view text) {
  Message message;
  ParseText(text, message);
  return message;
}

// Waits for something that another process will do. False after a minute.
bool Eventually(absl::FunctionRef<bool()> happened);

// The seeds from `first` on, or only the one in FARSHORE_SEED if that is set.
std::vector<uint64_t> Seeds(size_t count, uint64_t first = 1);

// The same for the same seed.
std::string RandomBytes(uint64_t size, uint64_t seed = 1);

// A program of this build, or else one on PATH, that has run to its end.
struct Finished {
  int code = 0;
  std::string out;
  std::string err;
};
Finished RunProgram(const std::string& name, std::vector<std::string> arguments,
                    const std::vector<std::string>& environment = {});

// This process's environment without FARSHORE_ADDRESS, and with `extra`.
std::vector<std::string> EnvironmentWith(std::vector<std::string> extra);

std::filesystem::path ExamplesFolder();

}  // namespace farshore

#endif  // FARSHORE_TESTS_SUPPORT_TESTING_H_
