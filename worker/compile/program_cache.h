#ifndef FARSHORE_WORKER_COMPILE_PROGRAM_CACHE_H_
#define FARSHORE_WORKER_COMPILE_PROGRAM_CACHE_H_

#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "storage/blobs/blob_store.h"
#include "storage/program_index.h"
#include "worker/process/compiler.h"

namespace farshore {

// False only if no launch can leave anything behind in the loaded program.
bool MayKeepState(const internal::v1::CompiledProgram& program);

// The kind of address that the program may store, and that would be wrong after
// a move from `device`. Empty if there is none.
std::string UnkeptAddress(const internal::v1::CompiledProgram& program,
                          const v1::Device& device);

// Gets compiled programs from this worker's cache, else from the cluster's, and
// compiles only what nobody has compiled or is compiling. Thread-safe.
class ProgramCache {
 public:
  // `compiler`, `blobs` and `index` must outlive the cache.
  ProgramCache(Compiler& compiler, BlobStore& blobs, ProgramIndex& index,
               internal::v1::CompilerInfo compilers)
      : compiler_(compiler),
        blobs_(blobs),
        index_(index),
        compilers_(std::move(compilers)) {}

  // Fills in the request's target and compiler version. A cache failure counts
  // as a miss, so all errors come from the Compiler.
  absl::StatusOr<internal::v1::CompiledProgram> Get(
      const Tenant& tenant, const v1::Device& device,
      internal::v1::CompileRequest request, StopCheck stopped);

 private:
  using Key = std::pair<Tenant, Digest>;

  std::optional<Digest> Recall(const Key& key);
  void Remember(const Key& key, const Digest& blob);
  std::optional<internal::v1::CompiledProgram> Load(const Key& key,
                                                    std::optional<Digest> blob);

  Compiler& compiler_;
  BlobStore& blobs_;
  ProgramIndex& index_;
  const internal::v1::CompilerInfo compilers_;
  absl::Mutex mu_;
  // Saves asking the index again.
  absl::flat_hash_map<Key, Digest> recent_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_COMPILE_PROGRAM_CACHE_H_
