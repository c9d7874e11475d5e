#include "tests/support/stores.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <list>

#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"
#include "bench/process_tree.h"
#include "rpc/tcp.h"
#include "storage/drivers.h"
#include "tests/support/testing.h"

namespace farshore {

namespace {

std::string StoreProgram(const std::string& name) {
  const char* prefix = std::getenv("FARSHORE_STORES");
  ABSL_CHECK(prefix) << "run this through ./dev";
  return absl::StrCat(prefix, "/bin/", name);
}

// PostgreSQL refuses to run as root, so root looks like another user to it.
std::vector<std::string> AsUser(const std::string& name,
                                std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), StoreProgram(name));
  if (geteuid() == 0) {
    arguments.insert(arguments.begin(),
                     {"unshare", "--map-user=65534", "--map-group=65534"});
  }
  return arguments;
}

std::unique_ptr<Subprocess> StartLogged(std::vector<std::string> command,
                                        const std::filesystem::path& log,
                                        int stop_signal) {
  const UniqueFd file = OpenFile(log, O_WRONLY | O_CREAT | O_APPEND).value();
  return Subprocess::Start({.program = "/usr/bin/env",
                            .arguments = std::move(command),
                            .descriptors = {0, file.get(), file.get()},
                            .stop_signal = stop_signal})
      .value();
}

}  // namespace

PostgresServer::PostgresServer()
    : port_(absl::StrCat(Listener::Open().value().port())) {
  const Finished made = RunProgram(
      "env",
      AsUser("initdb", {"--no-sync", "--no-locale", "--auth=trust",
                        "--username=farshore", folder_.path() / "data"}));
  ABSL_CHECK_EQ(made.code, 0) << made.err;
  Start();
}

void PostgresServer::Start() {
  process_ =
      StartLogged(AsUser("postgres", {"-D", folder_.path() / "data", "-h",
                                      "127.0.0.1", "-p", port_, "-k", ""}),
                  folder_.path() / "log", SIGQUIT);
  ABSL_CHECK(Eventually([&] {
    return RunProgram("env", {StoreProgram("pg_isready"), "-h", "127.0.0.1",
                              "-p", port_})
               .code == 0;
  })) << ReadFile(folder_.path() / "log").value();
}

void PostgresServer::SignalAll(int signal) const {
  // The server first, so that it starts no process that the list lacks.
  process_->Signal(signal);
  for (const pid_t pid : bench::ProcessTree(process_->pid())) kill(pid, signal);
}

std::string PostgresServer::NewUrl() {
  const std::string name = absl::StrCat("test", ++databases_);
  const Finished made =
      RunProgram("env", {StoreProgram("createdb"), "-h", "127.0.0.1", "-p",
                         port_, "-U", "farshore", name});
  ABSL_CHECK_EQ(made.code, 0) << made.err;
  return absl::StrCat("postgresql://farshore@127.0.0.1:", port_, "/", name);
}

std::vector<std::string> PostgresServer::Psql(const std::string& url,
                                              const std::string& sql) {
  return {StoreProgram("psql"), "--no-psqlrc", "--command", sql, url};
}

S3Server::S3Server() {
  const std::filesystem::path settings = folder_.path() / "s3.json";
  ABSL_CHECK_OK(WriteFile(
      settings, R"({"identities": [{"name": "test", "actions": ["Admin"],
      "credentials": [{"accessKey": "test", "secretKey": "test-secret"}]}]})"));
  flags_ = {StoreProgram("weed"),
            "server",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-master.electionTimeout=200ms",
            "-master.heartbeatInterval=50ms",
            "-master.volumeSizeLimitMB=1024",
            "-volume.preStopSeconds=0",
            "-volume.minFreeSpace=0",
            "-dir=" + folder_.path().native(),
            "-s3",
            "-s3.config=" + settings.native(),
            "-s3.iam=false",
            "-s3.port.iceberg=0",
            "-s3.localSocket=" + (folder_.path() / "s3.sock").native(),
            "-filer.localSocket=" + (folder_.path() / "filer.sock").native()};
  // All at once, so that they differ.
  std::list<Listener> free;
  for (const std::string_view part : {"master", "volume", "filer", "s3"}) {
    const uint16_t http = free.emplace_back(Listener::Open().value()).port();
    const uint16_t grpc = free.emplace_back(Listener::Open().value()).port();
    flags_.push_back(absl::StrCat("-", part, ".port=", http));
    flags_.push_back(absl::StrCat("-", part, ".port.grpc=", grpc));
    if (part == "s3")
      setenv("AWS_ENDPOINT_URL",
             absl::StrCat("http://127.0.0.1:", http).c_str(), 1);
  }
  free.clear();
  for (const auto& [name, value] :
       {std::pair("AWS_ACCESS_KEY_ID", "test"),
        {"AWS_SECRET_ACCESS_KEY", "test-secret"},
        {"AWS_SESSION_TOKEN", ""},
        {"no_proxy", "*"},
        {"AWS_REGION", "us-east-1"},
        {"AWS_EC2_METADATA_DISABLED", "true"},
        {"AWS_CONFIG_FILE", "/dev/null"},
        {"AWS_SHARED_CREDENTIALS_FILE", "/dev/null"}}) {
    setenv(name, value, 1);
  }
  Start();
}

void S3Server::Start() {
  process_ = StartLogged(flags_, folder_.path() / "log", SIGKILL);
  const auto bucket =
      Drivers::Load().value()->open_s3("s3://test/probe").value();
  ABSL_CHECK(Eventually([&] {
    return bucket
        ->Put("probe",
              [](ByteSink sink) {
                return sink(absl::Cord(std::string(4096, 'x')));
              })
        .ok();
  })) << ReadFile(folder_.path() / "log").value();
}

std::string S3Server::NewUrl() {
  return absl::StrCat("s3://test/", ++prefixes_);
}

PostgresServer& Postgres() {
  static PostgresServer server;
  return server;
}

S3Server& S3() {
  static S3Server server;
  return server;
}

std::unique_ptr<SharedDatabase> JoinDatabase(const std::string& url) {
  return Drivers::Load().value()->open_postgres(url).value();
}

}  // namespace farshore
