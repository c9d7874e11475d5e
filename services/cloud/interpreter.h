#ifndef FARSHORE_SERVICES_CLOUD_INTERPRETER_H_
#define FARSHORE_SERVICES_CLOUD_INTERPRETER_H_

#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/session.h"
#include "services/cloud/commands.h"

namespace farshore::cloud {

// Runs one CLOUD client's commands on a session. Not thread-safe.
class Interpreter {
 public:
  explicit Interpreter(client::Session session)
      : session_(std::move(session)) {}

  const std::string& session_id() const { return session_.id(); }
  bool empty() const { return buffers_.empty() && programs_.empty(); }

  // Runs the commands, and returns the reply's body. If any command names a
  // missing object, none runs.
  absl::StatusOr<std::string> Run(std::span<const Command> commands);

 private:
  // Reference-counted, since clients may allocate one program several times.
  struct SharedProgram {
    client::Program program;
    int64_t owners = 0;
  };

  absl::Status CheckObjects(std::span<const Command> commands) const;

  absl::Status DoAll(std::span<const Command> commands);
  // After a failure, forgets the buffers that `commands` never allocated.
  void ForgetUnmade(std::span<const Command> commands);
  absl::Status Do(const BufferAlloc& alloc);
  absl::Status Do(const BufferFree& free);
  absl::Status Do(const CopyIn& copy);
  absl::Status Do(const CopyOut& copy);
  absl::Status Do(const ProgramAlloc& alloc);
  absl::Status Do(const ProgramFree& free);
  absl::Status Do(const ProgramExec& launch);

  client::Session session_;
  absl::flat_hash_map<int64_t, client::Buffer> buffers_;
  absl::flat_hash_map<std::string, SharedProgram> programs_;
  std::string reply_;
};

}  // namespace farshore::cloud

#endif  // FARSHORE_SERVICES_CLOUD_INTERPRETER_H_
