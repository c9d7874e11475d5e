#include "services/cloud/interpreter.h"

#include <cstddef>
#include <limits>
#include <variant>
#include <vector>

#include "absl/functional/overload.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "common/text.h"
#include "protocol/errors.h"
#include "protocol/limits.h"
#include "services/cloud/dialect.h"

namespace farshore::cloud {
namespace {

std::string NameOf(const ProgramKey& key) {
  return absl::StrCat(key.second, "\n", key.first);
}

client::Extent ToExtent(const std::vector<int64_t>& sizes) {
  return {static_cast<uint32_t>(sizes[0]), static_cast<uint32_t>(sizes[1]),
          static_cast<uint32_t>(sizes[2])};
}

bool HasReply(const Command& command) {
  const auto* launch = std::get_if<ProgramExec>(&command);
  return launch ? launch->wait : std::holds_alternative<CopyOut>(command);
}

}  // namespace

absl::StatusOr<std::string> Interpreter::Run(
    std::span<const Command> commands) {
  ABSL_RETURN_IF_ERROR(CheckObjects(commands));
  reply_.clear();
  if (absl::Status status = DoAll(commands); !status.ok()) {
    ForgetUnmade(commands);
    return status;
  }
  return std::move(reply_);
}

void Interpreter::ForgetUnmade(std::span<const Command> commands) {
  for (const Command& command : commands) {
    const auto* alloc = std::get_if<BufferAlloc>(&command);
    const auto it = alloc ? buffers_.find(alloc->buffer) : buffers_.end();
    if (it != buffers_.end() &&
        ReasonOf(session_.Read<char>(it->second.Slice(0, 0)).status()) ==
            v1::ERROR_REASON_UNKNOWN_HANDLE) {
      buffers_.erase(it);
    }
  }
}

absl::Status Interpreter::DoAll(std::span<const Command> commands) {
  for (const Command& command : commands) {
    ABSL_RETURN_IF_ERROR(
        std::visit([this](const auto& each) { return Do(each); }, command));
  }
  return commands.empty() || !HasReply(commands.back()) ? session_.Sync()
                                                        : absl::OkStatus();
}

absl::Status Interpreter::CheckObjects(
    std::span<const Command> commands) const {
  // Buffer sizes and program reference counts after the commands checked so
  // far. A size of -1 means that the buffer does not exist.
  absl::flat_hash_map<int64_t, int64_t> sizes;
  absl::flat_hash_map<std::string, int64_t> owners;
  const auto size_of = [&](int64_t buffer) -> int64_t& {
    const auto it = buffers_.find(buffer);
    return sizes
        .try_emplace(buffer, it == buffers_.end()
                                 ? -1
                                 : static_cast<int64_t>(it->second.size()))
        .first->second;
  };
  const auto owners_of = [&](const ProgramKey& key) -> int64_t& {
    const auto it = programs_.find(NameOf(key));
    return owners
        .try_emplace(NameOf(key), it == programs_.end() ? 0 : it->second.owners)
        .first->second;
  };

  std::string error;
  const auto missing = [&](std::string_view what) {
    error = absl::StrCat(
        "there is no ", what,
        buffers_.empty() ? "; the session is new, or has expired" : "");
  };
  const auto need_buffer = [&](int64_t buffer) -> int64_t& {
    if (size_of(buffer) < 0) missing(absl::StrCat("buffer ", buffer));
    return size_of(buffer);
  };
  const auto need_program = [&](const ProgramKey& key) -> int64_t& {
    if (owners_of(key) == 0)
      missing(
          absl::StrCat("program ", Quoted(key.first), " with that datahash"));
    return owners_of(key);
  };
  const absl::Overload check{
      [&](const BufferAlloc& alloc) {
        if (std::exchange(size_of(alloc.buffer),
                          static_cast<int64_t>(alloc.size)) >= 0) {
          error =
              absl::StrCat("buffer ", alloc.buffer, " is allocated already");
        }
      },
      [&](const BufferFree& free) { need_buffer(free.buffer) = -1; },
      [&](const CopyIn& copy) {
        if (const int64_t size = need_buffer(copy.buffer);
            size >= 0 && std::cmp_less(size, copy.data.size())) {
          error = absl::StrCat(copy.data.size(), " bytes do not fit in buffer ",
                               copy.buffer, ", which has ", size);
        }
      },
      [&](const CopyOut& copy) {
        if (std::cmp_greater(need_buffer(copy.buffer), kMaxCloudBodyBytes)) {
          error = absl::StrCat("a reply may have at most ",
                               FormatBytes(kMaxCloudBodyBytes));
        }
      },
      [&](const ProgramAlloc& alloc) { ++owners_of(alloc.program); },
      [&](const ProgramFree& free) { --need_program(free.program); },
      [&](const ProgramExec& launch) {
        need_program(launch.program);
        for (const int64_t buffer : launch.buffers) need_buffer(buffer);
      }};
  for (size_t index = 0; index < commands.size(); ++index) {
    std::visit(check, commands[index]);
    if (!error.empty())
      return absl::InvalidArgumentError(
          absl::StrCat("command ", index, ": ", error));
  }
  return absl::OkStatus();
}

absl::Status Interpreter::Do(const BufferAlloc& alloc) {
  buffers_[alloc.buffer] =
      session_.Allocate(alloc.size, {.host_visible = alloc.host});
  return absl::OkStatus();
}

absl::Status Interpreter::Do(const BufferFree& free) {
  buffers_.erase(free.buffer);
  return absl::OkStatus();
}

absl::Status Interpreter::Do(const CopyIn& copy) {
  return session_.Write(buffers_.at(copy.buffer), copy.data);
}

absl::Status Interpreter::Do(const CopyOut& copy) {
  const client::Buffer& buffer = buffers_.at(copy.buffer);
  // An empty read reveals a failed allocation before a large reply is
  // allocated.
  if (buffer.size() > kPieceBytes)
    ABSL_RETURN_IF_ERROR(session_.Read<char>(buffer.Slice(0, 0)).status());
  reply_.resize(buffer.size());
  return session_.Read(buffer, reply_);
}

absl::Status Interpreter::Do(const ProgramAlloc& alloc) {
  SharedProgram& shared = programs_[NameOf(alloc.program)];
  ++shared.owners;
  // Compile every time: an earlier compile may have been skipped after an
  // error.
  shared.program =
      session_.Compile({.language = DialectOf(session_.device()).language,
                        .code = std::string(alloc.source),
                        .entry = std::string(alloc.program.first)});
  return absl::OkStatus();
}

absl::Status Interpreter::Do(const ProgramFree& free) {
  const auto it = programs_.find(NameOf(free.program));
  if (--it->second.owners == 0) programs_.erase(it);
  return absl::OkStatus();
}

absl::Status Interpreter::Do(const ProgramExec& launch) {
  const Dialect& dialect = DialectOf(session_.device());
  std::vector<client::Arg> args;
  if (dialect.takes_infinity)
    args.emplace_back(std::numeric_limits<float>::infinity());
  for (const int64_t buffer : launch.buffers)
    args.emplace_back(buffers_.at(buffer));
  for (const int64_t value : launch.values)
    args.emplace_back(static_cast<uint32_t>(value));
  const client::Program& program = programs_.at(NameOf(launch.program)).program;
  const client::Shape shape{ToExtent(launch.groups),
                            dialect.launch_sets_threads
                                ? ToExtent(launch.threads)
                                : client::kKernelsOwnSize};
  if (!launch.wait) {
    session_.Launch(program, shape, args);
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(
      const absl::Duration time,
      session_.Time(program, shape, args, {.warm_up = 0, .repeats = 1}));
  reply_ = absl::StrFormat("%.9f", absl::ToDoubleSeconds(time));
  return absl::OkStatus();
}

}  // namespace farshore::cloud
