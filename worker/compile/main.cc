// farshore-compiler: reads a CompileRequest from standard input, and writes a
// CompileResponse to standard output. With --describe, writes a CompilerInfo.

#include <unistd.h>

#include <iostream>
#include <string_view>

#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"
#include "worker/compile/compile.h"

int main(int argc, char** argv) {
  const farshore::UniqueFd answer = farshore::TakeStandardOutput();
  if (argc == 2 && std::string_view(argv[1]) == "--describe") {
    return farshore::DescribeCompilers().SerializeToFileDescriptor(answer.get())
               ? 0
               : 1;
  }
  farshore::internal::v1::CompileRequest request;
  if (argc != 1 || isatty(STDIN_FILENO) ||
      !request.ParseFromFileDescriptor(STDIN_FILENO)) {
    std::cerr
        << "farshore-compiler is started by `farshore worker`, not by hand\n";
    return 2;
  }
  farshore::internal::v1::CompileResponse response;
  if (auto program = farshore::Compile(request); program.ok()) {
    *response.mutable_program() = *std::move(program);
  } else {
    response.set_error(farshore::CleanText(program.status().message(),
                                           farshore::kMaxErrorBytes));
  }
  return response.SerializeToFileDescriptor(answer.get()) ? 0 : 1;
}
