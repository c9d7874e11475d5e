#ifndef FARSHORE_PROTOCOL_LIMITS_H_
#define FARSHORE_PROTOCOL_LIMITS_H_

// Every bound that a client can run into. docs/limits.md lists them for users.

#include <cstddef>
#include <cstdint>

#include "absl/time/time.h"
#include "common/units.h"

namespace farshore {

// One message. This is gRPC's default, so a stock client needs no settings.
inline constexpr uint64_t kMaxMessageBytes = 4 * kMiB;
// A reply's results. The rest of the message is reserved for an error.
inline constexpr uint64_t kMaxResultBytes = kMaxMessageBytes - 64 * kKiB;
inline constexpr size_t kMaxErrorBytes = 48 * kKiB;
// What one batch's kernels print.
inline constexpr size_t kMaxOutputBytes = 256 * kKiB;
// The part of a kernel's code that one result has.
inline constexpr size_t kMaxCodePartBytes = kMiB;
inline constexpr int kMaxMissingListed = 16384;

// One batch.
inline constexpr int kMaxOpsPerBatch = 65536;
inline constexpr size_t kMaxChunksPerBatch = 1 << 20;
inline constexpr absl::Duration kDefaultTimeout = absl::Minutes(5);
inline constexpr absl::Duration kMaxDuration = absl::Hours(24);

// One program.
inline constexpr uint64_t kMaxSourceBytes = 64 * kMiB;
inline constexpr uint64_t kMaxCompiledBytes = 128 * kMiB;
inline constexpr absl::Duration kMaxCompileTime = absl::Minutes(10);
inline constexpr uint64_t kMaxCompilerMemory = 8 * kGiB;

// One session.
inline constexpr size_t kMaxBuffers = 1 << 20;
inline constexpr size_t kMaxPrograms = 65536;
inline constexpr size_t kMaxGraphs = 4096;
// For each kind of object without a limit of its own, such as running timers.
inline constexpr size_t kMaxOtherObjects = 4096;
inline constexpr size_t kMaxGraphOps = 1 << 20;
inline constexpr size_t kMaxQueuedBatches = 256;
inline constexpr uint64_t kMaxQueuedBytes = 128 * kMiB;
inline constexpr size_t kMaxKeptReplies = 1024;
inline constexpr uint64_t kMaxKeptReplyBytes = 64 * kMiB;
inline constexpr uint64_t kMaxKeptReplyBytesOnceEnded = 16 * kKiB;
// Streams and waiting calls, and resends of one unanswered batch.
inline constexpr size_t kMaxCallsPerSession = 64;
inline constexpr size_t kMaxResends = 1024;
inline constexpr size_t kMaxUploadGaps = 65536;
inline constexpr absl::Duration kDefaultLease = absl::Minutes(5);
inline constexpr absl::Duration kMinLease = absl::Seconds(1);
inline constexpr absl::Duration kParkingTime = absl::Hours(72);
inline constexpr size_t kMaxParkedSessions = 1024;
// How often a call that waits sends a sign of life.
inline constexpr absl::Duration kSignOfLifePeriod = absl::Seconds(2);
inline constexpr absl::Duration kExportLifetime = absl::Minutes(10);

// Tensors and textures.
inline constexpr size_t kMaxTensors = 1 << 20;
inline constexpr size_t kMaxRank = 8;
// The product of a shape's dimensions, ignoring dimensions of size 0.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;
// The inputs of one operation, and its outputs.
inline constexpr int kMaxOperands = 4096;
// The launches that one batch's tensor operations are lowered to.
inline constexpr size_t kMaxTensorLaunches = 1 << 19;
inline constexpr uint32_t kMaxTextureSide = 16384;
inline constexpr uint32_t kMaxHistogramBins = 4096;
inline constexpr int kMaxReducedMembers = 16;
inline constexpr uint32_t kMaxReducedBlock = 4096;

// TensorFlow.
inline constexpr size_t kMaxModels = 256;
inline constexpr size_t kMaxModelFiles = 4096;
// The inputs of one run or operation, and its outputs.
inline constexpr uint64_t kMaxTensorFlowBytes = 2 * kGiB;

// PyTorch.
inline constexpr uint32_t kMaxTorchDefinitions = 8192;
inline constexpr uint32_t kMaxTorchGenerators = 4096;
inline constexpr uint32_t kMaxTorchEvents = 65536;
// The result of one call, query or generator.
inline constexpr uint64_t kMaxTorchResultBytes = 256 * kKiB;

// One recoverable session's log. Exceeding any of the first three forces a
// checkpoint.
inline constexpr size_t kLogBatches = 65536;
inline constexpr uint64_t kLogBytes = 64 * kMiB;
// Bytes in blobs and bulk copies, capped at 1/kLogsPerStore of the blob store.
inline constexpr uint64_t kLogBlobBytes = 4 * kGiB;
inline constexpr uint64_t kLogsPerStore = 8;
// While checkpoints fail, the log may grow to this multiple of the limits.
inline constexpr uint64_t kLogOverdraft = 4;
// A recoverable session's batch, leaving room for the message that wraps it.
inline constexpr uint64_t kMaxRelayedBatchBytes = kMaxMessageBytes - 64;
// Ranges logged for a recoverable session's unanswered bulk copies.
inline constexpr size_t kMaxLoggedRanges = 1 << 20;
// How often a batch is tried when its executor or worker dies while it runs.
inline constexpr int kMaxAttempts = 5;

// Checkpoints.
inline constexpr size_t kMaxCheckpoints = 65536;
inline constexpr size_t kMaxCheckpointNameBytes = 128;
inline constexpr uint64_t kMaxNamedObjectsBytes = kMiB;
// One session's compiled programs, graphs and buffer numbers.
inline constexpr uint64_t kMaxObjectsBytes = kGiB;
// How long a save or a restore may go without advancing.
inline constexpr absl::Duration kMaxCheckpointStall = absl::Minutes(5);

// One stream: the server stops reading at either bound.
inline constexpr size_t kStreamWindowBatches = 32;
inline constexpr uint64_t kStreamWindowBytes = 16 * kMiB;

// A blob's chunks, the pieces that streams carry, and manifests.
inline constexpr uint64_t kChunkBytes = 2 * kMiB;
inline constexpr uint64_t kPieceBytes = kMiB;
inline constexpr uint64_t kMaxManifestBytes = 64 * kMiB;

// The CLOUD protocol.
// A request's or a reply's body, which the server holds in memory.
inline constexpr uint64_t kMaxCloudBodyBytes = 8 * kGiB;
inline constexpr size_t kMaxCloudCommands = 1 << 20;
inline constexpr uint64_t kMaxCloudCommandBytes = 256 * kMiB;
// One command. The protocol itself needs a depth of 3.
inline constexpr size_t kMaxCloudDepth = 8;
inline constexpr size_t kMaxCloudValues = 8192;
inline constexpr size_t kMaxCloudConnections = 1024;

// Jobs. Ended jobs count until they are released.
inline constexpr size_t kMaxJobs = 16384;
inline constexpr absl::Duration kJobLifetime = absl::Hours(30 * 24);
inline constexpr absl::Duration kCachedResultLifetime = absl::Hours(30 * 24);
// In all running jobs, whose tasks the scheduler holds in memory.
inline constexpr size_t kMaxQueuedTasks = 4'000'000;
inline constexpr uint64_t kMaxQueuedTaskBytes = 4 * kGiB;
// One job.
inline constexpr size_t kMaxTasks = 1'000'000;
inline constexpr uint64_t kMaxTaskListBytes = kGiB;
// Distinct combinations of device selector and languages among a job's tasks.
inline constexpr size_t kMaxDeviceNeeds = 1024;
inline constexpr uint32_t kDefaultRetries = 5;
inline constexpr uint32_t kMaxRetries = 100;
// One task.
inline constexpr uint64_t kMaxTaskBytes = kMiB;
inline constexpr int kMaxTaskOutputs = 256;
inline constexpr size_t kMaxTaskNameBytes = kKiB;
inline constexpr size_t kMaxTaskLogBytes = 16 * kKiB;
inline constexpr uint32_t kMaxTimedLaunches = 10'000;
// A larger output is a blob.
inline constexpr uint64_t kMaxInlineOutputBytes = 4 * kKiB;

// The command line.
inline constexpr uint64_t kMaxJobFileBytes = 4 * kMiB;
// With YAML aliases expanded. The format itself needs a depth of 8, and only
// aliases can reach the limits on values and text.
inline constexpr size_t kMaxJobDepth = 32;
inline constexpr uint64_t kMaxJobValues = 1 << 23;
inline constexpr uint64_t kMaxJobTextBytes = 64 * kMiB;
inline constexpr size_t kMaxDimensions = 64;

// The cluster.
// Calls on one server, other than streams of batches.
inline constexpr int kMaxServerThreads = 4096;
inline constexpr size_t kMaxQueuedOpens = 1024;
inline constexpr uint32_t kMaxGang = 256;
inline constexpr size_t kMaxRequestIdBytes = 128;
inline constexpr uint32_t kMaxPageSize = 1000;
// The default of --worker-silence: a worker silent for this long is lost.
inline constexpr absl::Duration kWorkerSilence = absl::Seconds(8);
inline constexpr int kHeartbeatsPerSilence = 8;
// How long a call waits for the catalog.
inline constexpr absl::Duration kCatalogTimeout = absl::Seconds(5);
// How long a worker's batch waits for the scheduler or a peer to come back.
inline constexpr absl::Duration kServerPatience = absl::Seconds(30);
// Servers remember why a session ended for this long, for this many sessions.
inline constexpr absl::Duration kEndedSessionLifetime = absl::Minutes(10);
inline constexpr size_t kMaxEndedSessions = 4096;
// The scheduler remembers as many terminated ones for longer, since their
// clients are often idle.
inline constexpr absl::Duration kTerminatedSessionLifetime = kParkingTime;
// The reason for terminating a session or cancelling a job.
inline constexpr size_t kMaxReasonBytes = kKiB;

}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_LIMITS_H_
