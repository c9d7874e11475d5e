#ifndef FARSHORE_TESTS_SUPPORT_STORES_H_
#define FARSHORE_TESTS_SUPPORT_STORES_H_

#include <memory>
#include <string>
#include <vector>

#include "common/os/file.h"
#include "common/os/subprocess.h"
#include "storage/drivers.h"

namespace farshore {

// Real servers on loopback, from the prefix that ./dev names in
// FARSHORE_STORES. Each is ready when its constructor or Start returns.

class PostgresServer {
 public:
  PostgresServer();

  void Start();
  // Without a checkpoint, as in a crash.
  void Crash() { process_.reset(); }
  // Sends a signal to the server, and to the process of each connection.
  void SignalAll(int signal) const;

  // Of a new, empty database.
  std::string NewUrl();
  // The command that runs `sql` there.
  static std::vector<std::string> Psql(const std::string& url,
                                       const std::string& sql);

 private:
  const TemporaryDirectory folder_ = TemporaryDirectory::Create().value();
  const std::string port_;
  int databases_ = 0;
  std::unique_ptr<Subprocess> process_;
};

// It points this process's AWS SDK, and its children's, at itself alone.
class S3Server {
 public:
  S3Server();

  void Start();
  // It syncs no file, but the system keeps them.
  void Crash() { process_.reset(); }

  // Of a new, empty prefix.
  std::string NewUrl();

 private:
  const TemporaryDirectory folder_ = TemporaryDirectory::Create().value();
  std::vector<std::string> flags_;
  int prefixes_ = 0;
  std::unique_ptr<Subprocess> process_;
};

// They take seconds to start, so a process's tests share these.
PostgresServer& Postgres();
S3Server& S3();

// Connects as a scheduler does.
std::unique_ptr<SharedDatabase> JoinDatabase(const std::string& url);

}  // namespace farshore

#endif  // FARSHORE_TESTS_SUPPORT_STORES_H_
