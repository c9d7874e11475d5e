// farshore-compiler: reads a CompileRequest from standard input, and writes a
// CompileResponse to standard output. With --describe, writes a CompilerInfo.
// With --inspect-model, turns an InspectRequest into an Inspection.

#include <unistd.h>

#include <iostream>
#include <string>
#include <string_view>

#include "common/os/file.h"
#include "common/text.h"
#include "protocol/limits.h"
#include "worker/compile/compile.h"
#include "worker/tensorflow/inspect.h"

namespace farshore {
namespace {

int Usage() {
  std::cerr
      << "farshore-compiler is started by `farshore worker`, not by hand\n";
  return 2;
}

std::string TextOf(const absl::Status& status) {
  return CleanText(status.message(), kMaxErrorBytes);
}

int Main(std::string_view mode) {
  const UniqueFd answer = TakeStandardOutput();
  const auto read = [](google::protobuf::Message& request) {
    return !isatty(STDIN_FILENO) &&
           request.ParseFromFileDescriptor(STDIN_FILENO);
  };
  const auto write = [&](const google::protobuf::Message& response) {
    return response.SerializeToFileDescriptor(answer.get()) ? 0 : 1;
  };
  if (mode == "--describe") return write(DescribeCompilers());
  if (mode == "--inspect-model") {
    internal::v1::InspectRequest request;
    if (!read(request)) return Usage();
    const auto inspection = model::Inspect(request);
    if (inspection.ok()) return write(*inspection);
    internal::v1::Inspection refusal;
    refusal.set_error(TextOf(inspection.status()));
    return write(refusal);
  }
  internal::v1::CompileRequest request;
  if (!mode.empty() || !read(request)) return Usage();
  internal::v1::CompileResponse response;
  if (auto program = Compile(request); program.ok()) {
    *response.mutable_program() = *std::move(program);
  } else {
    response.set_error(TextOf(program.status()));
  }
  return write(response);
}

}  // namespace
}  // namespace farshore

int main(int argc, char** argv) {
  return argc > 2 ? farshore::Usage()
                  : farshore::Main(argc == 2 ? argv[1] : "");
}
