#include "services/status/status_server.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "common/clock.h"
#include "common/threads/ticker.h"
#include "google/protobuf/json/json.h"
#include "protocol/version.h"
#include "scheduler/device_totals.h"
#include "services/security/certificates.h"
#include "services/server/http_server.h"
#include "services/status/metrics.h"
#include "status_files.h"

namespace farshore {
namespace {

using httplib::Request;
using httplib::Response;
using internal::v1::Overview;

// The last ten minutes of each device's use. Thread-safe.
class UseHistory {
 public:
  static constexpr absl::Duration kPeriod = absl::Seconds(2);

  void Sample(const Overview& overview) {
    constexpr size_t kSamples = 300;
    const absl::MutexLock lock(mu_);
    const absl::Time now = MonotonicNow();
    const double seconds =
        absl::ToDoubleSeconds(now - std::exchange(sampled_, now));
    std::map<std::string, Series> present;
    for (const Overview::Device& device : overview.devices()) {
      const auto known =
          devices_.try_emplace(device.id(), device.busy_seconds()).first;
      Series& series = present[device.id()] = std::move(known->second);
      const double busy =
          device.busy_seconds() -
          std::exchange(series.busy_seconds, device.busy_seconds());
      series.samples.emplace_back(
          std::clamp(busy / seconds, 0.0, 1.0),
          std::min(1.0,
                   static_cast<double>(device.memory_taken()) /
                       std::max(1.0, static_cast<double>(device.memory()))));
      if (series.samples.size() > kSamples) series.samples.pop_front();
    }
    devices_ = std::move(present);
  }

  void AddTo(Overview& overview) {
    overview.set_sample_seconds(absl::ToInt64Seconds(kPeriod));
    const absl::MutexLock lock(mu_);
    for (Overview::Device& device : *overview.mutable_devices()) {
      const auto it = devices_.find(device.id());
      if (it == devices_.end()) continue;
      for (const auto& [busy, memory] : it->second.samples) {
        device.add_busy_history(busy);
        device.add_memory_history(memory);
      }
    }
  }

 private:
  struct Series {
    double busy_seconds = 0;
    // The fraction of time busy, and the fraction of memory taken.
    std::deque<std::pair<float, float>> samples;
  };

  absl::Mutex mu_;
  absl::Time sampled_ ABSL_GUARDED_BY(mu_) = MonotonicNow();
  std::map<std::string, Series> devices_ ABSL_GUARDED_BY(mu_);
};

// The part of `all` that a tenant may see. Fields are copied one by one, so
// that a new field is hidden by default.
Overview NarrowedTo(const Tenant& tenant, const Overview& all) {
  Overview own;
  own.set_version(all.version());
  own.set_leading(all.leading());
  own.set_only_tenant(tenant);
  *own.mutable_time() = all.time();
  *own.mutable_lead_time() = all.lead_time();
  own.set_job_lifetime_days(all.job_lifetime_days());
  own.set_workers_lost(all.workers_lost());
  *own.mutable_lost_workers() = all.lost_workers();
  // The database's error message may reveal its address.
  if (!all.catalog_problem().empty())
    own.set_catalog_problem("the catalog is out of reach");
  if (const auto it = all.tenants().find(tenant); it != all.tenants().end())
    own.mutable_tenants()->insert(*it);
  for (const v1::Worker& worker : all.workers()) {
    v1::Worker& listed = *own.add_workers();
    listed.set_id(worker.id());
    listed.set_address(worker.address());
    listed.set_version(worker.version());
    listed.set_draining(worker.draining());
  }
  for (const Overview::Device& device : all.devices()) {
    Overview::Device& listed = *own.add_devices();
    listed.set_id(device.id());
    listed.set_worker(device.worker());
    listed.set_hardware(device.hardware());
    listed.set_name(device.name());
    listed.set_memory(device.memory());
  }
  for (const Overview::Session& session : all.sessions()) {
    if (session.tenant() == tenant) *own.add_sessions() = session;
  }
  SetDeviceTotals(own);
  for (const Overview::Job& job : all.jobs()) {
    if (job.tenant() == tenant) *own.add_jobs() = job;
  }
  return own;
}

// Browsers can only prompt for Basic credentials, so the password is the token.
std::string TokenOf(const Request& request) {
  constexpr std::string_view kBasic = "Basic ";
  const std::string header = request.get_header_value(kAuthorizationKey);
  if (std::string login;
      absl::StartsWithIgnoreCase(header, kBasic) &&
      absl::Base64Unescape(header.substr(kBasic.size()), &login)) {
    return login.substr(login.find(':') + 1);
  }
  return std::string(BearerToken(header));
}

class RunningStatusServer final : public StatusServer {
 public:
  RunningStatusServer(Exposure exposure, Authenticator& authenticator,
                      SchedulerServer& scheduler)
      : exposure_(std::move(exposure)),
        authenticator_(authenticator),
        scheduler_(scheduler) {}

  absl::Status Listen(const std::string& address) {
    httplib::Server& http = server_.http();
    http.set_payload_max_length(0);
    http.set_default_headers(
        {{"Content-Security-Policy",
          "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; "
          "connect-src 'self'; img-src data:; frame-ancestors 'none'"},
         {"X-Content-Type-Options", "nosniff"},
         {"Cache-Control", "no-store"}});
    http.Get("/healthz", [](const Request&, Response& response) {
      response.set_content("ok\n", "text/plain");
    });
    AddRoute("/", kClientRoles, "text/html; charset=utf-8",
             [](const Caller&) { return kStatusPage; });
    AddRoute(R"(/status_page\.js)", kClientRoles,
             "text/javascript; charset=utf-8",
             [](const Caller&) { return kStatusScript; });
    AddRoute(R"(/patch\.js)", kClientRoles, "text/javascript; charset=utf-8",
             [](const Caller&) { return kPatchScript; });
    AddRoute(R"(/status\.json)", kClientRoles, "application/json",
             [this](const Caller& caller) { return StatusJson(caller); });
    AddRoute("/metrics", kAdminRole, "text/plain; version=0.0.4; charset=utf-8",
             [this](const Caller&) { return Metrics(); });
    ABSL_RETURN_IF_ERROR(server_.Listen(address));
    sampler_.Start(UseHistory::kPeriod, [this] { history_.Sample(Survey()); });
    return absl::OkStatus();
  }

  const Address& address() const override { return server_.address(); }

 private:
  static constexpr size_t kMaxConnections = 128;

  void AddRoute(
      const std::string& pattern, Roles allowed, const char* type,
      std::function<absl::StatusOr<std::string>(const Caller&)> body) {
    server_.http().Get(
        pattern, [this, allowed, type, body = std::move(body)](
                     const Request& request, Response& response) {
          const absl::StatusOr<Caller> caller =
              authenticator_.Identify(TokenOf(request), allowed);
          const absl::StatusOr<std::string> content =
              caller.ok() ? body(*caller) : caller.status();
          if (content.ok()) return response.set_content(*content, type);
          response.set_content(absl::StrCat(content.status().message(), "\n"),
                               "text/plain; charset=utf-8");
          if (absl::IsUnauthenticated(content.status())) {
            response.status = httplib::Unauthorized_401;
            response.set_header(
                "WWW-Authenticate",
                R"(Basic realm="Farshore: your token is the password")");
          } else {
            response.status = caller.ok() ? httplib::InternalServerError_500
                                          : httplib::Forbidden_403;
          }
        });
  }

  Overview Survey() const {
    Overview overview;
    overview.set_version(Version());
    scheduler_.Survey(overview);
    return overview;
  }

  absl::StatusOr<std::string> StatusJson(const Caller& caller) {
    Overview overview = Survey();
    if (caller.Is(kAdminRole)) {
      history_.AddTo(overview);
    } else {
      overview = NarrowedTo(caller.tenant, overview);
    }
    std::string json;
    ABSL_RETURN_IF_ERROR(google::protobuf::json::MessageToJsonString(
        overview, &json, {.always_print_fields_with_no_presence = true}));
    return json;
  }

  std::string Metrics() const {
    std::optional<absl::Time> expiry;
    // An unreadable certificate counts as expired, so that the expiry alert
    // fires.
    if (!exposure_.tls.empty())
      expiry = CheckCertificate(exposure_).value_or(absl::UnixEpoch());
    return FormatMetrics(Survey(), authenticator_.refusals(), expiry);
  }

  const Exposure exposure_;
  Authenticator& authenticator_;
  SchedulerServer& scheduler_;
  UseHistory history_;
  HttpServer server_{exposure_, kMaxConnections};
  Ticker sampler_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<StatusServer>> StatusServer::Start(
    const std::string& listen, const Exposure& exposure,
    Authenticator& authenticator, SchedulerServer& scheduler) {
  auto server =
      std::make_unique<RunningStatusServer>(exposure, authenticator, scheduler);
  ABSL_RETURN_IF_ERROR(server->Listen(listen));
  return server;
}

}  // namespace farshore
