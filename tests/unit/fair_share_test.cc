// The sharing of devices among jobs, in simulated time.

#include "scheduler/jobs/fair_share.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "common/os/file.h"
#include "storage/blobs/directory_store.h"
#include "tests/support/testing.h"
#include "tests/unit/simulated_cluster.h"

namespace farshore {

namespace {

// Jobs that never run out of tasks, on devices with room for two sessions. A
// session opens and closes after a random delay.
class SharedDevices {
 public:
  SharedDevices(int devices, uint64_t seed) : random_(seed) {
    for (int i = 0; i < devices; ++i) {
      const auto device = std::make_shared<v1::Device>();
      device->set_id(absl::StrCat("d", i));
      offers_.push_back({.device = device,
                         .hardware = device->id(),
                         .siblings = {device},
                         .max_sessions = 2});
    }
  }

  JobPtr Submit(const Tenant& tenant, int priority = 0) {
    constexpr int kTasks = 64;
    internal::v1::SerializedTasks list;
    const auto task =
        Parse<v1::Task>("buffers { size: 4 } outputs { buffer: 1 }");
    for (int i = 0; i < kTasks; ++i) list.add_tasks(task.SerializeAsString());
    const auto job = std::make_shared<JobRecord>(tenant);
    job->request.set_priority(priority);
    job->info.set_job_id(absl::StrCat("j", running_.size()));
    job->info.set_state(v1::JOB_STATE_RUNNING);
    job->queue = TaskQueue::Create(list, [](const v1::Content&) {
                   return absl::OkStatus();
                 }).value();
    for (const ReadyTask& ready : job->queue->TakeUnblocked(kTasks))
      job->queue->MakeReady(ready);
    running_.insert(job);
    return job;
  }

  // Returns each job's part of all the session time in that period.
  std::map<JobPtr, double> Run(absl::Duration period) {
    constexpr absl::Duration kRound = absl::Milliseconds(50);
    std::map<JobPtr, double> parts;
    double total = 0;
    for (const absl::Time end = now_ + period; now_ < end; now_ += kRound) {
      std::ranges::copy(policy_.Rebalance(running_, offers_, now_),
                        std::back_inserter(grants_));
      EXPECT_LE(grants_.size(), 2 * offers_.size());
      grants_.remove_if([&](Grant* grant) {
        if (grant->opened) ++parts[grant->job], ++total;
        return random_() % 2 == 0 && !Advance(*grant);
      });
    }
    for (auto& [job, part] : parts) part /= total;
    return parts;
  }

  DeviceOffer& offer(int index) { return offers_[index]; }
  size_t SessionsOn(int index) const {
    return std::ranges::count(grants_, offers_[index].device, &Grant::device);
  }

 private:
  // False once the grant is released.
  bool Advance(Grant& grant) {
    if (grant.revoked) {
      policy_.Release(grant, absl::OkStatus(), now_);
      return false;
    }
    if (!grant.opened) grant.opened = now_;
    grant.took_tasks = true;
    grant.link = link_.get();
    return true;
  }

  const TemporaryDirectory folder_ = TemporaryDirectory::Create().value();
  const std::unique_ptr<BlobStore> blobs_ =
      DirectoryStore::Open({.path = folder_.path(), .capacity = kMiB}).value();
  SimulatedWorker worker_{"w", *blobs_};
  const std::unique_ptr<SessionLink> link_ = worker_.Attach({});
  std::mt19937_64 random_;
  absl::Time now_ = absl::UnixEpoch();
  std::vector<DeviceOffer> offers_;
  std::set<JobPtr> running_;
  FairShare policy_;
  std::list<Grant*> grants_;
};

TEST(FairShare, TenantsShareEquallyHoweverManyJobsAndWhateverPriority) {
  for (const uint64_t seed : Seeds(6)) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    SharedDevices cluster(1 + static_cast<int>(seed % 4), seed);
    for (int i = 0; i < 5; ++i) cluster.Submit("busy", /*priority=*/9);
    cluster.Run(absl::Minutes(1));
    const JobPtr late = cluster.Submit("late");
    EXPECT_NEAR(cluster.Run(absl::Minutes(2))[late], 0.5, 0.05);
  }
}

TEST(FairShare, ATenantsJobsTakeTurnsWhenTheyOutnumberTheSessions) {
  for (const uint64_t seed : Seeds(6)) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    SharedDevices cluster(1, seed);
    std::vector<JobPtr> jobs(5);
    for (JobPtr& job : jobs) job = cluster.Submit("a");
    std::map<JobPtr, double> parts = cluster.Run(absl::Minutes(4));
    for (const JobPtr& job : jobs) EXPECT_NEAR(parts[job], 0.2, 0.05);
  }
}

TEST(FairShare, AHigherPriorityTakesAllOfItsOwnTenantsShare) {
  SharedDevices cluster(2, 1);
  const JobPtr low = cluster.Submit("a");
  const JobPtr other = cluster.Submit("b");
  cluster.Run(absl::Seconds(20));
  const JobPtr high = cluster.Submit("a", /*priority=*/1);
  cluster.Run(absl::Seconds(1));
  std::map<JobPtr, double> parts = cluster.Run(absl::Minutes(1));
  EXPECT_EQ(parts[low], 0);
  EXPECT_NEAR(parts[high], parts[other], 0.1);
}

TEST(FairShare, JobsLeaveADeviceWhoseWorkerIsDraining) {
  SharedDevices cluster(2, 1);
  cluster.Submit("a");
  cluster.Run(absl::Seconds(1));
  ASSERT_EQ(cluster.SessionsOn(0), 2);
  cluster.offer(0).closed = true;
  cluster.Run(absl::Seconds(1));
  EXPECT_EQ(cluster.SessionsOn(0), 0);
  EXPECT_EQ(cluster.SessionsOn(1), 2);
}

}  // namespace

}  // namespace farshore
