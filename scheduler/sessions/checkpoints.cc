#include "scheduler/sessions/checkpoints.h"

#include <algorithm>
#include <iterator>

#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/text.h"
#include "protocol/errors.h"
#include "protocol/limits.h"
#include "protocol/requests.h"
#include "scheduler/sessions/named_objects.h"

namespace farshore {

namespace {

absl::Status CheckSave(const v1::SaveCheckpointRequest& request) {
  ABSL_RETURN_IF_ERROR(CheckAllKnown(request.unknown_fields().empty()));
  ABSL_RETURN_IF_ERROR(CheckRequestId(request.request_id()));
  const std::string& name = request.name();
  if (name.empty() || name.size() > kMaxCheckpointNameBytes ||
      std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return absl::InvalidArgumentError(
        absl::StrCat("name must have 1 to ", kMaxCheckpointNameBytes,
                     " bytes, and no control characters"));
  }
  if (request.ByteSizeLong() > kMaxNamedObjectsBytes) {
    return absl::InvalidArgumentError(absl::StrCat(
        "objects takes more than ", FormatBytes(kMaxNamedObjectsBytes)));
  }
  return absl::OkStatus();
}

std::string CheckpointRow(const Tenant& tenant, const std::string& name) {
  return absl::StrCat("checkpoint ", tenant, " ", name);
}

absl::Status NoSuchCheckpoint(const std::string& name) {
  return absl::NotFoundError(
      absl::StrCat("there is no checkpoint ", Quoted(name)));
}

}  // namespace

KeptCheckpoint KeptCheckpoint::Of(BlobStore& blobs, const Tenant& tenant,
                                  internal::v1::Checkpoint checkpoint) {
  auto pins = std::make_shared<Contents::Pins>();
  const absl::Status whole = Contents(blobs, tenant).Pin(checkpoint, *pins);
  ABSL_LOG_IF(WARNING, !whole.ok())
      << "a checkpoint is damaged: " << whole.message();
  return {std::move(checkpoint), std::move(pins)};
}

KeptCheckpoint KeptCheckpoint::ObjectsOf(BlobStore& blobs, const Tenant& tenant,
                                         internal::v1::Checkpoint checkpoint) {
  checkpoint.clear_progress();
  checkpoint.clear_exports();
  return Of(blobs, tenant, std::move(checkpoint));
}

absl::StatusOr<KeptCheckpoint> KeptCheckpoint::Take(BlobStore& blobs,
                                                    const Replica& from,
                                                    uint64_t move, Kind kind) {
  internal::v1::SaveSessionRequest request;
  *request.mutable_replica() = from.replica();
  request.set_move(move);
  request.set_objects_only(kind == Kind::kObjectsOnly);
  request.set_hand_over(kind == Kind::kHandOver);
  ABSL_ASSIGN_OR_RETURN(internal::v1::Checkpoint checkpoint,
                        from.link->SaveSession(request));
  auto pins = std::make_shared<Contents::Pins>();
  if (!Contents(blobs, from.spec.tenant()).Pin(checkpoint, *pins).ok()) {
    return absl::ResourceExhaustedError(
        "the blob store has no room for the whole checkpoint; raise its cap");
  }
  return KeptCheckpoint{std::move(checkpoint), std::move(pins)};
}

Checkpoints::Checkpoints(CatalogQueue& catalog, BlobStore& blobs,
                         std::span<const internal::v1::StoredCheckpoint> stored)
    : catalog_(catalog) {
  for (const internal::v1::StoredCheckpoint& row : stored) {
    v1::Checkpoint info = row.info();
    for (auto& [key, named] : *info.mutable_objects()) {
      MigrateNamedObject(named);
    }
    named_[{row.tenant(), row.info().name()}] = {
        std::move(info),
        KeptCheckpoint::Of(blobs, row.tenant(), row.checkpoint()),
        row.request_id()};
  }
}

absl::StatusOr<const Checkpoints::Named*> Checkpoints::Admit(
    const Tenant& tenant, const v1::SaveCheckpointRequest& request) const {
  const auto it = named_.find({tenant, request.name()});
  if (it == named_.end()) {
    // Counting one tenant's checkpoints is linear, so check the total first.
    if (named_.size() < kMaxCheckpoints ||
        std::cmp_less(std::distance(named_.lower_bound({tenant, ""}),
                                    named_.lower_bound({tenant + '\0', ""})),
                      kMaxCheckpoints)) {
      return nullptr;
    }
    return absl::ResourceExhaustedError(absl::StrCat(
        "there are ", kMaxCheckpoints, " checkpoints already; delete some"));
  }
  if (!request.request_id().empty() &&
      it->second.request_id == request.request_id()) {
    return &it->second;
  }
  if (request.replace()) return nullptr;
  return absl::AlreadyExistsError(
      absl::StrCat("there is a checkpoint ", Quoted(request.name()),
                   " already; choose another name, or replace it"));
}

absl::StatusOr<v1::Checkpoint> Checkpoints::Save(
    const Tenant& tenant, const v1::SaveCheckpointRequest& request,
    absl::FunctionRef<absl::StatusOr<KeptCheckpoint>()> take) {
  ABSL_RETURN_IF_ERROR(CheckSave(request));
  // Refuse before queueing, or a failed save would appear once the catalog is
  // back.
  ABSL_RETURN_IF_ERROR(catalog_.problem());
  ABSL_ASSIGN_OR_RETURN(v1::Checkpoint saved, Add(tenant, request, take));
  ABSL_RETURN_IF_ERROR(catalog_.Commit(CheckpointRow(tenant, request.name())));
  return saved;
}

absl::StatusOr<v1::Checkpoint> Checkpoints::Add(
    const Tenant& tenant, const v1::SaveCheckpointRequest& request,
    absl::FunctionRef<absl::StatusOr<KeptCheckpoint>()> take) {
  auto objects = request.objects();
  for (auto& [key, named] : objects) {
    MigrateNamedObject(named);
    ABSL_RETURN_IF_ERROR(InContext(absl::StrCat("objects[", Quoted(key), "]"),
                                   CheckNamedObject(named)));
  }
  {
    const absl::MutexLock lock(mu_);
    ABSL_ASSIGN_OR_RETURN(const Named* earlier, Admit(tenant, request));
    if (earlier) return earlier->info;
  }
  ABSL_ASSIGN_OR_RETURN(KeptCheckpoint kept, take());
  internal::v1::StoredCheckpoint row;
  row.set_tenant(tenant);
  row.set_request_id(request.request_id());
  *row.mutable_checkpoint() = kept.checkpoint;
  v1::Checkpoint& info = *row.mutable_info() = kept.checkpoint.summary();
  info.set_name(request.name());
  info.mutable_create_time()->set_seconds(absl::ToUnixSeconds(absl::Now()));
  *info.mutable_objects() = std::move(objects);

  const absl::MutexLock lock(mu_);
  ABSL_ASSIGN_OR_RETURN(const Named* meanwhile, Admit(tenant, request));
  if (meanwhile) return meanwhile->info;
  Named& named = named_[{tenant, request.name()}];
  catalog_.Put(
      CheckpointRow(tenant, request.name()), Catalog::Survives::kPowerCut,
      [row](Catalog& catalog, auto) { return catalog.PutCheckpoint(row); },
      named.kept.pins);
  named = {info, std::move(kept), request.request_id()};
  return info;
}

absl::StatusOr<Checkpoints::Named> Checkpoints::Find(const Tenant& tenant,
                                                     const std::string& name) {
  const absl::MutexLock lock(mu_);
  const auto it = named_.find({tenant, name});
  if (it == named_.end()) return NoSuchCheckpoint(name);
  return it->second;
}

v1::ListCheckpointsResponse Checkpoints::List(
    const Tenant& tenant, const v1::ListCheckpointsRequest& request) {
  v1::ListCheckpointsResponse response;
  const absl::MutexLock lock(mu_);
  for (auto it = named_.lower_bound({tenant, request.page_token()});
       it != named_.end() && it->first.first == tenant; ++it) {
    if (response.checkpoints_size() == PageSize(request.page_size())) {
      response.set_next_page_token(it->first.second);
      break;
    }
    v1::Checkpoint listed = it->second.info;
    listed.clear_objects();
    *response.add_checkpoints() = listed;
  }
  return response;
}

absl::Status Checkpoints::Delete(const Tenant& tenant,
                                 const std::string& name) {
  ABSL_RETURN_IF_ERROR(catalog_.problem());
  const std::string row = CheckpointRow(tenant, name);
  mu_.lock();
  const auto removed = named_.extract({tenant, name});
  if (removed) {
    catalog_.Put(
        row, Catalog::Survives::kPowerCut,
        [tenant, name](Catalog& catalog, auto) {
          return catalog.DeleteCheckpoint(tenant, name);
        },
        removed.mapped().kept.pins);
  }
  mu_.unlock();
  ABSL_RETURN_IF_ERROR(catalog_.Commit(row));
  return removed ? absl::OkStatus() : NoSuchCheckpoint(name);
}

}  // namespace farshore
