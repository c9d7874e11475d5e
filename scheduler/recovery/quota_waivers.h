#ifndef FARSHORE_SCHEDULER_RECOVERY_QUOTA_WAIVERS_H_
#define FARSHORE_SCHEDULER_RECOVERY_QUOTA_WAIVERS_H_

#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/synchronization/mutex.h"
#include "protocol/tenant.h"

namespace farshore {

// The tenants whose storage quota is temporarily lifted. A tenant does not
// cause a drain, so the drain's checkpoints must not fail on its quota.
// Thread-safe.
class QuotaWaivers {
 public:
  // The waiver lasts until the result is destroyed.
  [[nodiscard]] auto Waive(const Tenant& tenant) {
    const absl::MutexLock lock(mu_);
    return absl::Cleanup([this, it = tenants_.insert(tenant)] {
      const absl::MutexLock ending(mu_);
      tenants_.erase(it);
    });
  }

  bool Has(const Tenant& tenant) const {
    const absl::MutexLock lock(mu_);
    return tenants_.contains(tenant);
  }

 private:
  mutable absl::Mutex mu_;
  std::multiset<Tenant> tenants_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_RECOVERY_QUOTA_WAIVERS_H_
