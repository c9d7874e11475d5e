#include "storage/blobs/blob_store.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace farshore {

absl::StatusOr<bool> BlobStore::IsWhole(const Tenant& tenant,
                                        const Digest& digest) {
  const absl::Status read = Read(
      tenant, digest, 0, [](const absl::Cord&) { return absl::OkStatus(); });
  if (absl::IsNotFound(read)) return false;
  ABSL_RETURN_IF_ERROR(read);
  return true;
}

absl::Status NoSuchBlob(const Digest& digest) {
  return absl::NotFoundError(absl::StrCat("there is no blob ", digest.Hex()));
}

absl::StatusOr<std::string> ReadWholeBlob(BlobStore& store,
                                          const Tenant& tenant,
                                          const Digest& digest,
                                          uint64_t max_bytes) {
  std::string data;
  ABSL_RETURN_IF_ERROR(
      store.Read(tenant, digest, 0, [&](const absl::Cord& piece) {
        if (data.size() + piece.size() > max_bytes) {
          return absl::InvalidArgumentError(absl::StrCat(
              "blob ", digest.Hex(), " is larger than the limit here, ",
              FormatBytes(max_bytes)));
        }
        absl::AppendCordToString(piece, &data);
        return absl::OkStatus();
      }));
  return data;
}

}  // namespace farshore
