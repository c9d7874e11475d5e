#ifndef FARSHORE_SERVICES_SERVER_HTTP_SERVER_H_
#define FARSHORE_SERVICES_SERVER_HTTP_SERVER_H_

#include <httplib.h>

#include <memory>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "rpc/address.h"
#include "services/security/key_pair.h"

namespace farshore {

// Serves HTTP, or HTTPS if its exposure has TLS. Each connection has a thread
// of its own, since clients keep theirs open.
class HttpServer {
 public:
  HttpServer(Exposure exposure, size_t max_connections);
  // Waits for the requests that are running.
  ~HttpServer();

  // For routes and settings, before Listen.
  httplib::Server& http() { return *http_; }
  absl::Status Listen(const std::string& address);
  // Takes no more requests, and returns at once.
  void Stop();

  // The listening address, with the port that was actually bound.
  const Address& address() const { return address_; }

 private:
  static int Present(SSL* connection, void* server);

  Exposure exposure_;
  Address address_;
  bool stopped_ = false;
  absl::Mutex mu_;
  KeyPair key_pair_ ABSL_GUARDED_BY(mu_);
  KeyPairWatcher watcher_;
  std::unique_ptr<httplib::Server> http_;
  std::jthread listener_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SERVER_HTTP_SERVER_H_
