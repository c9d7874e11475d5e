#include "storage/catalog/sql_catalog.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"

namespace farshore {

namespace {

// Zero-padded, so that byte order equals numeric order.
std::string Ordinal(uint64_t number) {
  return absl::StrFormat("%012d", number);
}

template <typename Message>
absl::Status ReadAll(Database& database, const Database::Statement& query,
                     std::vector<Message>& all) {
  return database.Read(query, [&](std::string_view record) {
    return all.emplace_back().ParseFromString(record);
  });
}

}  // namespace

absl::StatusOr<Catalog::Snapshot> SqlCatalog::Start() {
  Snapshot all;
  ABSL_ASSIGN_OR_RETURN(all.generation, database_->CountStart());
  ABSL_RETURN_IF_ERROR(
      ReadAll(*database_, {"SELECT record FROM sessions"}, all.sessions));
  ABSL_RETURN_IF_ERROR(
      ReadAll(*database_, {"SELECT record FROM checkpoints"}, all.checkpoints));
  ABSL_RETURN_IF_ERROR(database_->Read(
      {"SELECT id FROM draining_workers"}, [&](std::string_view id) {
        return !all.draining_workers.emplace_back(id).empty();
      }));
  return all;
}

absl::Status SqlCatalog::PutSession(const internal::v1::StoredSession& session,
                                    Survives survives) {
  return Write(survives,
               {"INSERT INTO sessions (id, record) VALUES ($1, $2) "
                "ON CONFLICT (id) DO UPDATE SET record = excluded.record",
                {session.spec().session_id(), session.SerializeAsString()}});
}

absl::Status SqlCatalog::DeleteSession(const std::string& id) {
  return Write(Survives::kCrash, {"DELETE FROM sessions WHERE id = $1", {id}});
}

absl::Status SqlCatalog::PutCheckpoint(
    const internal::v1::StoredCheckpoint& checkpoint) {
  return Write(
      Survives::kPowerCut,
      {"INSERT INTO checkpoints (tenant, name, record) VALUES ($1, $2, $3) "
       "ON CONFLICT (tenant, name) DO UPDATE SET record = excluded.record",
       {checkpoint.tenant(), checkpoint.info().name(),
        checkpoint.SerializeAsString()}});
}

absl::Status SqlCatalog::DeleteCheckpoint(const Tenant& tenant,
                                          const std::string& name) {
  return Write(Survives::kPowerCut,
               {"DELETE FROM checkpoints WHERE tenant = $1 AND name = $2",
                {tenant, name}});
}

absl::Status SqlCatalog::SetDraining(const std::string& worker, bool draining) {
  return Write(Survives::kPowerCut,
               {draining ? "INSERT INTO draining_workers (id) VALUES ($1) "
                           "ON CONFLICT DO NOTHING"
                         : "DELETE FROM draining_workers WHERE id = $1",
                {worker}});
}

absl::StatusOr<std::vector<internal::v1::StoredJob>> SqlCatalog::LoadJobs() {
  std::vector<internal::v1::StoredJob> jobs;
  ABSL_RETURN_IF_ERROR(ReadAll(*database_, {"SELECT record FROM jobs"}, jobs));
  return jobs;
}

absl::Status SqlCatalog::Commit(const Change& change, absl::Time now) {
  std::vector<Database::Statement> all;
  all.reserve(change.jobs.size() + change.results.size() +
              change.cached.size());
  for (const internal::v1::StoredJob& job : change.jobs) {
    all.push_back(
        {"INSERT INTO jobs (id, record) VALUES ($1, $2) "
         "ON CONFLICT (id) DO UPDATE SET record = excluded.record",
         {job.info().job_id(), job.SerializeAsString()}});
  }
  for (const auto& [job_id, place, result] : change.results) {
    all.push_back(
        {"INSERT INTO results (job, place, record) VALUES ($1, $2, $3) "
         "ON CONFLICT (job, place) DO UPDATE SET record = excluded.record",
         {job_id, Ordinal(place), result->SerializeAsString()}});
  }
  for (const auto& [tenant, key, result] : change.cached) {
    all.push_back(
        {"INSERT INTO cached_results (tenant, key, stored, record) "
         "VALUES ($1, $2, $3, $4) ON CONFLICT (tenant, key) "
         "DO UPDATE SET stored = excluded.stored, record = excluded.record",
         {tenant, key.Hex(), Ordinal(absl::ToUnixSeconds(now)),
          result->SerializeAsString()}});
  }
  return database_->Write(Survives::kPowerCut, all);
}

absl::Status SqlCatalog::DeleteJob(const std::string& id) {
  const Database::Statement both[] = {
      {"DELETE FROM results WHERE job = $1", {id}},
      {"DELETE FROM jobs WHERE id = $1", {id}}};
  return database_->Write(Survives::kCrash, both);
}

absl::Status SqlCatalog::ReadResults(
    const std::string& job_id, uint32_t first, uint32_t end,
    absl::FunctionRef<void(v1::TaskResult)> sink) {
  return database_->Read(
      {"SELECT record FROM results "
       "WHERE job = $1 AND place >= $2 AND place < $3 ORDER BY place",
       {job_id, Ordinal(first), Ordinal(end)}},
      [&](std::string_view record) {
        v1::TaskResult result;
        if (!result.ParseFromString(record)) return false;
        sink(std::move(result));
        return true;
      });
}

absl::StatusOr<std::optional<v1::TaskResult>> SqlCatalog::FindCached(
    const Tenant& tenant, const Digest& key) {
  std::optional<v1::TaskResult> found;
  ABSL_RETURN_IF_ERROR(database_->Read(
      {"SELECT record FROM cached_results WHERE tenant = $1 AND key = $2",
       {tenant, key.Hex()}},
      [&](std::string_view record) {
        return found.emplace().ParseFromString(record);
      }));
  return found;
}

absl::Status SqlCatalog::DropCachedBefore(absl::Time time) {
  return Write(Survives::kCrash,
               {"DELETE FROM cached_results WHERE stored < $1",
                {Ordinal(absl::ToUnixSeconds(time))}});
}

}  // namespace farshore
