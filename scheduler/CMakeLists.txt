farshore_library(farshore_scheduler
  SOURCES
    jobs/comparison.cc jobs/jobs.cc jobs/jobs_lane.cc jobs/jobs_results.cc jobs/jobs_sharing.cc
    jobs/task.cc jobs/task_ops.cc jobs/task_queue.cc jobs/workbench.cc
    checkpoints.cc keeper.cc log_migration.cc named_objects.cc numerics.cc placement.cc
    recoverable_driver.cc recoverable_session.cc
    replay.cc replay_log.cc replay_log_storing.cc scheduler.cc scheduler_opens.cc scheduler_ownership.cc
    scheduler_workers.cc selector.cc session_table.cc
  DEPS farshore_storage absl::btree absl::node_hash_map re2::re2)
