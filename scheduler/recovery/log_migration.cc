#include "scheduler/recovery/log_migration.h"

#include <algorithm>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "protocol/op_fields.h"

namespace farshore {

namespace {

void MakeScalarRaw(v1::Arg& arg) {
  if (std::string bytes = ScalarBytes(arg); !bytes.empty()) {
    arg.set_raw(std::move(bytes));
  }
}

// Rewrites the operations of a log of format 0, in order.
class LaunchMigration {
 public:
  explicit LaunchMigration(bool drop_threads) : drop_threads_(drop_threads) {}

  // Notes which of a graph's parameters set `threads`. A GraphRun alone does
  // not tell them from those that set `groups`.
  void NoteGraph(const v1::GraphRecord& record) {
    auto& dropped = dropped_parameters_[record.graph()] = {};
    for (uint32_t index = 0;
         const v1::GraphParameter& parameter : record.parameters()) {
      if (drop_threads_ &&
          std::ranges::any_of(parameter.slots(), &v1::GraphSlot::has_threads)) {
        dropped.insert(index);
      }
      ++index;
    }
  }

  void Migrate(v1::Op& op) {
    if (op.has_program_exec()) {
      MigrateLaunch(*op.mutable_program_exec());
    } else if (op.has_graph_run()) {
      MigrateRun(*op.mutable_graph_run());
    } else if (op.has_graph_record()) {
      // The graph keeps all parameters, since clients name them by position.
      NoteGraph(op.graph_record());
      for (v1::Op& step : *op.mutable_graph_record()->mutable_ops()) {
        if (step.has_program_exec())
          MigrateLaunch(*step.mutable_program_exec());
      }
    }
  }

 private:
  void MigrateLaunch(v1::ProgramExec& launch) const {
    std::ranges::for_each(*launch.mutable_args(), MakeScalarRaw);
    if (drop_threads_) launch.clear_threads();
  }

  void MigrateRun(v1::GraphRun& run) {
    const auto& dropped = dropped_parameters_[run.graph()];
    auto& values = *run.mutable_values();
    values.erase(std::remove_if(values.begin(), values.end(),
                                [&](const v1::GraphValue& value) {
                                  return dropped.contains(value.parameter());
                                }),
                 values.end());
    for (v1::GraphValue& value : values) {
      if (value.has_arg()) MakeScalarRaw(*value.mutable_arg());
    }
  }

  const bool drop_threads_;
  // By graph number.
  absl::flat_hash_map<uint32_t, absl::flat_hash_set<uint32_t>>
      dropped_parameters_;
};

}  // namespace

absl::Status MigrateLog(const internal::v1::StoredSession& session,
                        const Contents& contents,
                        internal::v1::StoredLog& log) {
  if (log.format() == kLogFormat) return absl::OkStatus();
  if (log.format() > kLogFormat) {
    return absl::FailedPreconditionError(
        absl::StrCat("the log has format ", log.format(),
                     ", and this release reads up to ", kLogFormat));
  }
  LaunchMigration migration(
      /*drop_threads=*/session.fits().api() == v1::API_VULKAN);
  internal::v1::Objects saved;
  ABSL_RETURN_IF_ERROR(contents.Parse(session.checkpoint().objects(), saved));
  for (const v1::GraphRecord& graph : saved.graphs())
    migration.NoteGraph(graph);
  for (internal::v1::StoredLog::Batch& batch : *log.mutable_batches()) {
    for (v1::Op& op : *batch.mutable_request()->mutable_ops()) {
      migration.Migrate(op);
    }
  }
  log.set_format(kLogFormat);
  return absl::OkStatus();
}

}  // namespace farshore
