#include "services/status/metrics.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "prometheus/counter.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "prometheus/text_serializer.h"
#include "protocol/latency.h"

namespace farshore {
namespace {

using internal::v1::Overview;

// The metrics of one scrape. Their values are kept elsewhere, mostly by the
// workers.
class Exposition {
 public:
  using Labels = prometheus::Labels;

  void Add(const std::string& name, const std::string& help,
           const Labels& labels, auto value) {
    if (name.ends_with("_total")) {
      Family(prometheus::BuildCounter(), name, help)
          .Add(labels)
          .Increment(value);
    } else {
      Family(prometheus::BuildGauge(), name, help).Add(labels).Set(value);
    }
  }

  void AddHistogram(const std::string& name, const std::string& help,
                    const Labels& labels,
                    const internal::v1::Latencies& latencies) {
    std::vector<double> counts(latencies.counts().begin(),
                               latencies.counts().end());
    counts.resize(kLatencyBounds.size() + 1);
    Family(prometheus::BuildHistogram(), name, help)
        .Add(labels, std::vector(kLatencyBounds.begin(), kLatencyBounds.end()))
        .ObserveMultiple(counts, latencies.total_seconds());
  }

  std::string Text() const {
    return prometheus::TextSerializer().Serialize(registry_.Collect());
  }

 private:
  template <typename Metric>
  prometheus::Family<Metric>& Family(
      prometheus::detail::Builder<Metric> builder, const std::string& name,
      const std::string& help) {
    return builder.Name("farshore_" + name).Help(help).Register(registry_);
  }

  prometheus::Registry registry_;
};

auto ByResource(const internal::v1::Quota& amounts) {
  return std::to_array<std::pair<std::string, uint64_t>>(
      {{"sessions", amounts.sessions()},
       {"device_memory_bytes", amounts.device_memory()},
       {"stored_bytes", amounts.stored_bytes()},
       {"queued_tasks", amounts.queued_tasks()}});
}

void AddWorkerMetrics(const Overview& overview, Exposition& out) {
  const auto draining =
      std::ranges::count_if(overview.workers(), &v1::Worker::draining);
  for (const auto& [state, count] :
       {std::pair("ready", overview.workers_size() - draining),
        {"draining", draining}}) {
    out.Add("workers", "Workers in the cluster.", {{"state", state}}, count);
  }
  out.Add("workers_lost_total", "Workers that went without leaving.", {},
          overview.workers_lost());
  for (const v1::Worker& worker : overview.workers()) {
    out.Add("compilations_total", "Runs of a compiler.",
            {{"worker", worker.id()}}, worker.compilations());
  }
  for (const Overview::Device& device : overview.devices()) {
    const Exposition::Labels labels = {{"device", device.id()},
                                       {"worker", device.worker()},
                                       {"name", device.name()}};
    out.Add("device_sessions", "Sessions on a device.", labels,
            device.sessions());
    out.Add("device_memory_bytes", "A device's memory.", labels,
            device.memory());
    out.Add("device_memory_used_bytes", "What its sessions have allocated.",
            labels, device.memory_used());
    out.Add("device_memory_reserved_bytes", "What its sessions have reserved.",
            labels, device.memory_reserved());
    out.Add("device_busy_seconds_total",
            "Time in which it had a batch to answer.", labels,
            device.busy_seconds());
    out.Add("device_batches_total", "Batches that it answered.", labels,
            device.batches());
    out.AddHistogram("device_batch_duration_seconds",
                     "From a batch's arrival at its worker to its reply.",
                     labels, device.batch_latency());
    out.AddHistogram("device_batch_queue_duration_seconds",
                     "From a batch's arrival at its worker to its start.",
                     labels, device.batch_queue_latency());
  }
}

void AddTenantMetrics(const std::string& name, const Overview::Tenant& tenant,
                      Exposition& out) {
  for (const auto& [resource, amount] : ByResource(tenant.use())) {
    out.Add("tenant_use", "What a tenant has.",
            {{"tenant", name}, {"resource", resource}}, amount);
  }
  for (const auto& [resource, amount] : ByResource(tenant.quota())) {
    if (amount == 0) continue;
    out.Add("tenant_quota", "What a tenant may have.",
            {{"tenant", name}, {"resource", resource}}, amount);
  }
  for (const auto& [state, count] : tenant.jobs()) {
    out.Add("jobs", "Jobs in the catalog.",
            {{"tenant", name}, {"state", state}}, count);
  }
  if (tenant.tasks_succeeded() + tenant.tasks_failed() +
          tenant.tasks_cached() ==
      0)
    return;
  for (const auto& [outcome, count] :
       {std::pair("succeeded", tenant.tasks_succeeded()),
        {"failed", tenant.tasks_failed()},
        {"cached", tenant.tasks_cached()}}) {
    out.Add("tasks_total", "Tasks that got a result.",
            {{"tenant", name}, {"outcome", outcome}}, count);
  }
}

}  // namespace

std::string FormatMetrics(const Overview& overview, uint64_t refused_calls,
                          std::optional<absl::Time> certificate_expiry) {
  Exposition out;
  out.Add("build_info", "The scheduler's release.",
          {{"version", overview.version()}}, 1);
  out.Add("leader", "1 on the leader, and 0 on a standby.", {},
          overview.leading());
  if (certificate_expiry) {
    out.Add("certificate_expiry_timestamp_seconds",
            "When the scheduler's certificate expires.", {},
            absl::ToUnixSeconds(*certificate_expiry));
  }
  if (!overview.leading()) return out.Text();

  out.Add("refused_calls_total",
          "Calls with no token, a wrong one, or the wrong role.", {},
          refused_calls);
  out.Add("blob_capacity_bytes", "The blob store's size cap.", {},
          overview.blob_capacity());
  out.Add("blob_held_bytes", "Blobs that cannot be evicted.", {},
          overview.blob_held_bytes());
  out.Add("catalog_up", "0 while the catalog fails, or does not answer.", {},
          overview.catalog_problem().empty());
  out.Add("catalog_pending_writes", "Rows that the catalog has yet to store.",
          {}, overview.catalog_pending_writes());
  out.AddHistogram("open_queue_duration_seconds",
                   "How long opens waited for a device.", {},
                   overview.open_queue_latency());
  AddWorkerMetrics(overview, out);
  uint64_t opens = 0;
  uint64_t tasks = 0;
  for (const auto& [name, tenant] : overview.tenants()) {
    AddTenantMetrics(name, tenant, out);
    opens += tenant.queued_opens();
    tasks += tenant.use().queued_tasks();
  }
  out.Add("queued_opens", "Sessions that wait for a device.", {}, opens);
  out.Add("queued_tasks", "Tasks of running jobs that have no result.", {},
          tasks);
  return out.Text();
}

}  // namespace farshore
