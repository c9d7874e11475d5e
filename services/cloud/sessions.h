#ifndef FARSHORE_SERVICES_CLOUD_SESSIONS_H_
#define FARSHORE_SERVICES_CLOUD_SESSIONS_H_

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "client/cpp/client.h"
#include "services/cloud/commands.h"
#include "services/cloud/interpreter.h"

namespace farshore::cloud {

// The sessions of CLOUD clients, which pick their own ids and never close them.
// Thread-safe.
class Sessions {
 public:
  Sessions(client::Client cluster, v1::DeviceSelector devices)
      : cluster_(std::move(cluster)), devices_(std::move(devices)) {}

  // Picks the kind of device that sessions are opened on. Prefers a GPU, and
  // then CUDA.
  absl::StatusOr<v1::Device> PickDevice() const;

  // A client's HTTP connection. Once it closes, the client's session may be
  // evicted to make room for a new session.
  struct Connection {
    // The client behaves like tinygrad, which never reconnects, so its session
    // is closed soon after this connection is.
    bool never_reconnects = false;
  };

  // Opens the session if it is new. `connection` may be null.
  absl::StatusOr<std::string> Run(
      const std::string& id, std::span<const Command> commands,
      const std::shared_ptr<Connection>& connection);

  void CloseIdle(absl::Duration idle);
  // Fails all running and later calls.
  void CloseAll();

 private:
  struct Entry {
    absl::Mutex run_mu;
    std::optional<Interpreter> interpreter ABSL_GUARDED_BY(run_mu);
    // The rest is guarded by `mu_`.
    std::string session_id;
    int calls = 0;
    absl::Time last_used;
    std::optional<std::weak_ptr<Connection>> connection;
    bool never_reconnects = false;
  };

  absl::StatusOr<std::string> RunOn(Entry& entry,
                                    std::span<const Command> commands)
      ABSL_LOCKS_EXCLUDED(mu_);
  // Closes the least recently used session whose connection is gone. Returns
  // false if there is none.
  bool CloseOldestAbandoned() ABSL_LOCKS_EXCLUDED(mu_);

  const client::Client cluster_;
  const v1::DeviceSelector devices_;
  absl::Mutex mu_;
  bool closed_ ABSL_GUARDED_BY(mu_) = false;
  absl::flat_hash_map<std::string, std::unique_ptr<Entry>> entries_
      ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore::cloud

#endif  // FARSHORE_SERVICES_CLOUD_SESSIONS_H_
