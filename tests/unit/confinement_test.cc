// What a worker's helpers cannot do. Each attempt is also made unconfined, to
// show that it is the confinement that stops it.

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

#include "common/os/file.h"
#include "tests/support/testing.h"
#include "worker/process/helper_process.h"

namespace farshore {
namespace {

class Confinement : public testing::Test {
 protected:
  Confinement() {
    for (const auto& file : {token_, own_ / "file", others_ / "file"}) {
      EXPECT_OK(WriteSecretFile(file, "secret"));
    }
  }

  // The errno.
  int Attempt(const std::string& action, const std::string& target,
              bool confine = true) const {
    const ExitStatus exit =
        Subprocess::Start(
            Helpers({.driver_cache = folder_.path(), .confine = confine})
                .Named("farshore-probe", {action, target}, /*gpus=*/true, own_))
            .value()
            ->Wait();
    EXPECT_EQ(exit.signal, 0);
    return exit.code;
  }

  void ExpectDenied(const std::string& action, const std::string& target,
                    int error) const {
    EXPECT_EQ(Attempt(action, target), error) << action << " " << target;
    EXPECT_EQ(Attempt(action, target, /*confine=*/false), 0)
        << action << " " << target;
  }

  const TemporaryDirectory folder_ = TemporaryDirectory::Create().value();
  const std::filesystem::path token_ = folder_.path() / "worker.token";
  const std::filesystem::path own_ = folder_.path() / "own";
  const std::filesystem::path others_ = folder_.path() / "others";
};

TEST_F(Confinement, ReadsOnlyTheToolkitAndItsOwnFolder) {
  EXPECT_EQ(Attempt("read", own_ / "file"), 0);
  EXPECT_EQ(Attempt("read", "/usr/bin/env"), 0);
  ExpectDenied("read", token_, EACCES);
  ExpectDenied("read", others_, EACCES);
  ExpectDenied("read", others_ / "file", EACCES);
  ExpectDenied("read", own_ / "../worker.token", EACCES);
}

TEST_F(Confinement, CannotLookIntoItsWorker) {
  // Like the memory that a worker shares with another session's executor.
  const UniqueFd shared = MemoryFile("secret").value();
  const std::string worker = absl::StrCat("/proc/", getpid());
  ExpectDenied("read", worker + "/environ", EACCES);
  ExpectDenied("read", absl::StrCat(worker, "/fd/", shared.get()), EACCES);
}

// Or its right to them would go when the kernel frees its caches.
TEST_F(Confinement, KeepsItsPartsOfProcOpen) {
  for (const char* path : {"/proc/self", "/proc/meminfo"}) {
    EXPECT_EQ(Attempt("has_open", path), 0) << path;
  }
  EXPECT_EQ(Attempt("has_open", "/usr"), EBADF);
}

TEST_F(Confinement, WritesOnlyToItsOwnFolder) {
  EXPECT_EQ(Attempt("write", own_ / "new"), 0);
  EXPECT_EQ(Attempt("remove", own_ / "new"), 0);
  ExpectDenied("write", folder_.path() / "new", EACCES);
  ExpectDenied("write", others_ / "file", EACCES);
  ExpectDenied("remove", token_, EACCES);
}

TEST_F(Confinement, ConnectsNowhere) {
  const auto listen_at = [](int family, auto& address) {
    UniqueFd listener(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    EXPECT_EQ(bind(listener.get(), generic, size), 0);
    EXPECT_EQ(listen(listener.get(), 4), 0);
    EXPECT_EQ(getsockname(listener.get(), generic, &size), 0);
    return listener;
  };
  sockaddr_in loopback{.sin_family = AF_INET,
                       .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const UniqueFd tcp = listen_at(AF_INET, loopback);
  ExpectDenied("tcp", absl::StrCat(ntohs(loopback.sin_port)), EPERM);
  ExpectDenied("udp", absl::StrCat(ntohs(loopback.sin_port)), EPERM);

  const std::string path = own_ / "socket";
  sockaddr_un local{.sun_family = AF_UNIX};
  path.copy(local.sun_path, sizeof local.sun_path - 1);
  const UniqueFd listener = listen_at(AF_UNIX, local);
  ExpectDenied("unix", path, ENOENT);
}

TEST_F(Confinement, NeitherSignalsItsWorkerNorStartsAProcess) {
  ExpectDenied("signal", absl::StrCat(getpid()), EPERM);
  ExpectDenied("fork", "", EPERM);
}

TEST_F(Confinement, AWorkerFindsOutIfItsSecretsAreReadable) {
  const Helpers helpers({.confine = true, .readable = {others_}});
  EXPECT_OK(helpers.CheckHidden(token_));
  EXPECT_TRUE(Fails(helpers.CheckHidden(own_ / "../others/file"),
                    kFailedPrecondition, "keep it elsewhere"));
}

}  // namespace
}  // namespace farshore
