#ifndef FARSHORE_CLI_COMMANDS_JOB_UPLOAD_H_
#define FARSHORE_CLI_COMMANDS_JOB_UPLOAD_H_

#include "absl/status/status.h"
#include "cli/jobfile/job.h"
#include "client/cpp/blobs.h"

namespace farshore::cli {

// Sends those of the inputs that the cluster lacks, in bounded memory, and
// shows its progress. If a file has changed since it was hashed, or has gone,
// the tasks that need it are made to fail.
absl::Status UploadInputs(Job& job, const client::Blobs& blobs);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_COMMANDS_JOB_UPLOAD_H_
