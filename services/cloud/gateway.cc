#include "services/cloud/gateway.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/log/absl_log.h"
#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/strings/substitute.h"
#include "absl/synchronization/mutex.h"
#include "client/cpp/client.h"
#include "common/names.h"
#include "common/text.h"
#include "common/threads/ticker.h"
#include "httplib.h"
#include "protocol/limits.h"
#include "services/cloud/commands.h"
#include "services/cloud/dialect.h"
#include "services/cloud/sessions.h"
#include "services/server/http_server.h"

namespace farshore::cloud {
namespace {

using httplib::Request;
using httplib::Response;

// Lives as long as the caller's connection, which has a thread of its own.
const std::shared_ptr<Sessions::Connection>& ThisConnection() {
  thread_local const auto token = std::make_shared<Sessions::Connection>();
  return token;
}

void Refuse(Response& response, int code, std::string_view why) {
  // Log the reason, since tinygrad does not show the reply to its user.
  ABSL_LOG(WARNING) << "a CLOUD request got " << code << ": "
                    << CleanText(why, kMaxErrorBytes);
  response.status = code;
  response.set_content(absl::StrCat(why, "\n"), "text/plain; charset=utf-8");
}

// The rest of the body is unread, so no request can follow.
void RefuseAndHangUp(Response& response, int code, std::string_view why) {
  Refuse(response, code, why);
  response.set_header("Connection", "close");
}

int HttpCode(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kOutOfRange:
      return httplib::BadRequest_400;
    case absl::StatusCode::kUnauthenticated:
      return httplib::Unauthorized_401;
    case absl::StatusCode::kPermissionDenied:
      return httplib::Forbidden_403;
      // The session has ended.
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kAborted:
    case absl::StatusCode::kDeadlineExceeded:
      return httplib::Gone_410;
    case absl::StatusCode::kResourceExhausted:
    case absl::StatusCode::kUnavailable:
      return httplib::ServiceUnavailable_503;
    default:
      return httplib::InternalServerError_500;
  }
}

void Answer(Response& response, absl::StatusOr<std::string> body,
            const std::string& type) {
  if (!body.ok())
    return Refuse(response, HttpCode(body.status().code()),
                  body.status().message());
  response.status = httplib::OK_200;
  response.set_content(*std::move(body), type);
}

std::string SessionCookie(const Request& request) {
  const std::string cookies = request.get_header_value("Cookie");
  for (std::string_view cookie : absl::StrSplit(cookies, ';')) {
    cookie = absl::StripAsciiWhitespace(cookie);
    if (absl::ConsumePrefix(&cookie, "session=")) return std::string(cookie);
  }
  return "";
}

v1::DeviceSelector SelectorFor(const std::string& device) {
  v1::DeviceSelector selector;
  if (const std::optional<v1::Api> api = ValueNamed<v1::Api>(device)) {
    selector.set_api(*api);
  } else {
    selector.set_name(device);
  }
  return selector;
}

class RunningGateway final : public Gateway {
 public:
  RunningGateway(Options options, Address scheduler)
      : options_(std::move(options)), scheduler_(std::move(scheduler)) {}

  ~RunningGateway() override {
    server_.Stop();
    mu_.lock();
    stopping_ = true;
    mu_.unlock();
    for (Sessions* sessions : AllSessions()) sessions->CloseAll();
  }

  absl::Status Listen() {
    // tinygrad never reconnects. Keep the connection open longer than its
    // session, so that the client can be told that the session expired.
    http_.set_keep_alive_max_count(SIZE_MAX);
    http_.set_keep_alive_timeout(
        absl::ToInt64Seconds(options_.idle + kMaxDuration));
    http_.set_read_timeout(absl::ToChronoSeconds(kServerPatience));
    http_.set_write_timeout(absl::ToChronoSeconds(kServerPatience));
    http_.set_payload_max_length(kMaxCloudBodyBytes);
    AddRoutes();

    ABSL_RETURN_IF_ERROR(server_.Listen(options_.listen));
    expiry_.Start(absl::Seconds(1), [this] {
      for (Sessions* sessions : AllSessions())
        sessions->CloseIdle(options_.idle);
    });
    return absl::OkStatus();
  }

  const Address& address() const override { return server_.address(); }

 private:
  absl::StatusOr<std::string> TokenFor(const Request& request) const {
    return options_.log_in
               ? options_.log_in(request.get_header_value("Authorization"))
               : options_.credentials.token;
  }

  // Clients pick their sessions' ids, so each token has its own set of
  // sessions.
  absl::StatusOr<Sessions*> SessionsFor(const Request& request) {
    Credentials credentials = options_.credentials;
    ABSL_ASSIGN_OR_RETURN(credentials.token, TokenFor(request));
    const absl::MutexLock lock(mu_);
    if (stopping_) return absl::UnavailableError("the server is stopping");
    if (const auto it = sessions_.find(credentials.token);
        it != sessions_.end())
      return &it->second;
    ABSL_ASSIGN_OR_RETURN(client::Client cluster,
                          client::Client::Connect(scheduler_.ToString(),
                                                  {.credentials = credentials,
                                                   .host = "the CLOUD port"}));
    return &sessions_
                .try_emplace(credentials.token, std::move(cluster),
                             SelectorFor(options_.device))
                .first->second;
  }

  std::vector<Sessions*> AllSessions() {
    std::vector<Sessions*> all;
    const absl::MutexLock lock(mu_);
    all.reserve(sessions_.size());
    for (auto& [token, sessions] : sessions_) all.push_back(&sessions);
    return all;
  }

  void AddRoutes() {
    http_.set_pre_routing_handler(
        [this](const Request& request, Response& response) {
          using enum httplib::Server::HandlerResponse;
          return Admit(request, response) ? Unhandled : Handled;
        });
    http_.Get("/renderer", [this](const Request& request, Response& response) {
      // Behind a proxy, a connection's lifetime says nothing about the
      // client's.
      ThisConnection()->never_reconnects =
          !request.has_header("Via") && !request.has_header("Forwarded") &&
          !request.has_header("X-Forwarded-For");
      Answer(response, Renderer(request), "application/json");
    });
    http_.Post("/batch", [this](const Request& request, Response& response,
                                const httplib::ContentReader& reader) {
      Batch(request, response, reader);
    });
    http_.Options(".*", [this](const Request&, Response& response) {
      response.status = httplib::NoContent_204;
      response.set_header("Access-Control-Allow-Methods", "GET, POST");
      response.set_header(
          "Access-Control-Allow-Headers",
          options_.log_in ? "Authorization, Content-Type" : "Content-Type");
      response.set_header("Access-Control-Allow-Private-Network", "true");
    });
  }

  // Accepts or refuses a request, before any of its body is read.
  bool Admit(const Request& request, Response& response) const {
    // A browser sends a cross-origin POST regardless of CORS, and only hides
    // the reply. So refuse the request itself.
    if (const std::string origin = request.get_header_value("Origin");
        !origin.empty()) {
      if (std::ranges::none_of(options_.origins, [&](std::string_view allowed) {
            return allowed == "*" ||
                   absl::EqualsIgnoreCase(absl::StripSuffix(allowed, "/"),
                                          origin);
          })) {
        RefuseAndHangUp(
            response, httplib::Forbidden_403,
            absl::StrCat("pages from ", Quoted(origin),
                         " may not call this server; see --cloud-origin"));
        return false;
      }
      response.set_header("Access-Control-Allow-Origin", origin);
      response.set_header("Vary", "Origin");
    }
    if (const absl::Status login = TokenFor(request).status();
        !login.ok() && request.method != "OPTIONS") {
      RefuseAndHangUp(response, HttpCode(login.code()), login.message());
      response.set_header("WWW-Authenticate", "Bearer");
      return false;
    }
    if (const std::string route =
            absl::StrCat(request.method, " ", request.path);
        route != "GET /renderer" && route != "POST /batch" &&
        request.method != "OPTIONS") {
      RefuseAndHangUp(response, httplib::NotFound_404,
                      "the CLOUD protocol has GET /renderer and POST /batch");
    } else if (request.get_header_value_u64("Content-Length") >
               kMaxCloudBodyBytes) {
      RefuseAndHangUp(response, httplib::PayloadTooLarge_413,
                      absl::StrCat("a body may have at most ",
                                   FormatBytes(kMaxCloudBodyBytes)));
    } else if (request.is_multipart_form_data() ||
               request.has_header("Content-Encoding")) {
      RefuseAndHangUp(response, httplib::UnsupportedMediaType_415,
                      "the body has to be plain records");
    } else {
      return true;
    }
    return false;
  }

  absl::StatusOr<std::string> Renderer(const Request& request) {
    ABSL_ASSIGN_OR_RETURN(const Sessions* sessions, SessionsFor(request));
    ABSL_ASSIGN_OR_RETURN(const v1::Device device, sessions->PickDevice());
    return absl::Substitute(DialectOf(device).renderer,
                            absl::CEscape(device.architecture()));
  }

  void Batch(const Request& request, Response& response,
             const httplib::ContentReader& reader) {
    std::string body;
    if (!reader([&](const char* data, size_t size) {
          body.append(data, size);
          return true;
        })) {
      return RefuseAndHangUp(
          response, httplib::BadRequest_400,
          absl::StrCat("the body is cut off after ", body.size(), " bytes"));
    }
    // jsgrad names the session in the query, and tinygrad in a cookie.
    const bool in_query = request.has_param("session");
    const std::string id =
        in_query ? request.get_param_value("session") : SessionCookie(request);
    if (id.empty()) {
      return Refuse(
          response, httplib::BadRequest_400,
          "name a session, with ?session=ID or the header Cookie: session=ID");
    }
    const auto run = [&]() -> absl::StatusOr<std::string> {
      ABSL_ASSIGN_OR_RETURN(const std::vector<Command> commands,
                            ParseCommands(body));
      ABSL_ASSIGN_OR_RETURN(Sessions* const sessions, SessionsFor(request));
      return sessions->Run(id, commands, in_query ? nullptr : ThisConnection());
    };
    Answer(response, run(), "application/octet-stream");
  }

  const Options options_;
  const Address scheduler_;
  absl::Mutex mu_;
  // By token.
  std::map<std::string, Sessions> sessions_ ABSL_GUARDED_BY(mu_);
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
  HttpServer server_{options_.exposure, kMaxCloudConnections};
  httplib::Server& http_ = server_.http();
  Ticker expiry_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Gateway>> Gateway::Start(
    Options options, const Address& scheduler) {
  auto gateway =
      std::make_unique<RunningGateway>(std::move(options), scheduler);
  ABSL_RETURN_IF_ERROR(gateway->Listen());
  return gateway;
}

}  // namespace farshore::cloud
