#include "scheduler/jobs/task_queue.h"

#include "tests/support/testing.h"

namespace farshore {

namespace {

TEST(TaskQueue, ADelayedTaskWaitsItsTimeAndHoldsUpNoOther) {
  internal::v1::SerializedTasks list;
  const auto task =
      Parse<v1::Task>("buffers { size: 4 } outputs { buffer: 1 }");
  for (int i = 0; i < 2; ++i) list.add_tasks(task.SerializeAsString());
  const auto queue = TaskQueue::Create(list, [](const v1::Content&) {
                       return absl::OkStatus();
                     }).value();
  for (const ReadyTask& ready : queue->TakeUnblocked(2))
    queue->MakeReady(ready);
  const v1::Device device;
  const Locality locality;
  const absl::Time until = absl::UnixEpoch();

  queue->Take(0);
  queue->PutBackAt(0, until);
  queue->ReleaseDelayed(until - absl::Seconds(1));
  EXPECT_EQ(queue->ReadyFor(device), 1);
  EXPECT_EQ(queue->Choose(device, locality), 1);
  for (int i = 0; i < 2; ++i) queue->ReleaseDelayed(until);
  EXPECT_EQ(queue->ReadyFor(device), 2);
  EXPECT_EQ(queue->Choose(device, locality), 0);
}

}  // namespace

}  // namespace farshore
