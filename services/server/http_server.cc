#include "services/server/http_server.h"

#include <openssl/ssl.h>

#include <functional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace farshore {
namespace {

class ConnectionThreads final : public httplib::TaskQueue {
 public:
  explicit ConnectionThreads(size_t most) : most_(most) {}

  bool enqueue(std::function<void()> serve) override {
    const absl::MutexLock lock(mu_);
    if (running_ == most_) return false;
    ++running_;
    std::thread([this, serve = std::move(serve)] {
      serve();
      const absl::MutexLock done(mu_);
      --running_;
    }).detach();
    return true;
  }

  void shutdown() override {
    const auto none = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
      return running_ == 0;
    };
    const absl::MutexLock lock(mu_, absl::Condition(&none));
  }

 private:
  const size_t most_;
  absl::Mutex mu_;
  size_t running_ ABSL_GUARDED_BY(mu_) = 0;
};

}  // namespace

HttpServer::HttpServer(Exposure exposure, size_t max_connections)
    : exposure_(std::move(exposure)) {
  if (exposure_.tls.empty()) {
    http_ = std::make_unique<httplib::Server>();
  } else {
    http_ = std::make_unique<httplib::SSLServer>([this](void* context) {
      SSL_CTX_set_cert_cb(static_cast<SSL_CTX*>(context), Present, this);
      return true;
    });
  }
  // NOLINTNEXTLINE(cppcoreguidelines-owning-memory): the server takes it.
  http_->new_task_queue = [=] {
    return new ConnectionThreads(max_connections);
  };
  // Otherwise a small reply waits 40 ms for the client's ACK.
  http_->set_tcp_nodelay(true);
  // The default would share the port with another server.
  http_->set_socket_options([](socket_t socket) {
    httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  });
}

int HttpServer::Present(SSL* connection, void* server) {
  HttpServer& self = *static_cast<HttpServer*>(server);
  const absl::ReaderMutexLock lock(self.mu_);
  return self.key_pair_.Present(*connection).ok() ? 1 : 0;
}

HttpServer::~HttpServer() { Stop(); }

void HttpServer::Stop() {
  if (!std::exchange(stopped_, true)) http_->stop();
}

absl::Status HttpServer::Listen(const std::string& address) {
  ABSL_ASSIGN_OR_RETURN(address_, ListeningAddress(address, exposure_));
  if (!exposure_.tls.empty()) {
    ABSL_RETURN_IF_ERROR(watcher_.Start(exposure_, [this](const KeyPair& pair) {
      const absl::MutexLock lock(mu_);
      key_pair_ = pair;
    }));
  }
  const std::string host(
      absl::StripSuffix(absl::StripPrefix(address_.host, "["), "]"));
  const int port = address_.port == 0 ? http_->bind_to_any_port(host)
                   : http_->bind_to_port(host, address_.port) ? address_.port
                                                              : -1;
  if (port < 0)
    return absl::UnavailableError(absl::StrCat("cannot listen on ", address));
  address_.port = port;
  listener_ = std::jthread([this] { http_->listen_after_bind(); });
  http_->wait_until_ready();
  return absl::OkStatus();
}

}  // namespace farshore
