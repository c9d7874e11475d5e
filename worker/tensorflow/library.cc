#include "worker/tensorflow/library.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "protocol/limits.h"
#include "re2/re2.h"
#include "worker/tensorflow/tensorflow_process.h"

namespace farshore::model {
namespace {

absl::Status Describe(const Helpers& helpers, StopCheck stopped,
                      Library& library) {
  ABSL_ASSIGN_OR_RETURN(const auto process,
                        TensorFlowProcess::Start(helpers, kMaxCompilerMemory));
  ABSL_ASSIGN_OR_RETURN(Message reply,
                        process->Call(Request::kDescribe, {}, stopped));
  const std::string version = reply.TakeBytes();
  const bool gpu = reply.TakeNumber() != 0;
  internal::v1::TfOperations all;
  if (!all.ParseFromString(reply.TakeBytes())) {
    return absl::InternalError("its list of operations is unreadable");
  }
  library.info.set_version(version);
  library.info.set_gpu(gpu);
  for (internal::v1::TfOperation& operation : *all.mutable_operations()) {
    library.operations[operation.name()].Swap(&operation);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Library::Check() const {
  if (info.problem().empty()) return absl::OkStatus();
  return TensorFlowFailure(absl::StatusCode::kFailedPrecondition,
                           "this worker has no TensorFlow: ", info.problem());
}

std::shared_ptr<const Library> LibraryFinder::Find(StopCheck stopped) {
  {
    const absl::MutexLock lock(mu_);
    if (found_) return found_;
  }
  auto library = std::make_shared<Library>();
  if (const absl::Status status = Describe(helpers_, stopped, *library);
      !status.ok()) {
    library->info.set_problem(absl::StrCat(
        status.message(),
        "; set FARSHORE_TENSORFLOW to the path of libtensorflow.so.2"));
    return library;
  }
  const absl::MutexLock lock(mu_);
  return found_ = std::move(library);
}

bool IsRefused(const internal::v1::TfOperation& operation) {
  // TensorFlow marks most operations with outside effects as stateful. Of the
  // stateful ones, allow only those known to touch nothing but memory.
  static const LazyRE2 kInMemory = {
      "Var(HandleOp|IsInitializedOp|iable(V2|Shape)?)|TemporaryVariable|"
      "(Read|Assign(Add|Sub)?)VariableOp|DestroyResourceOp|DisableCopyOnRead|"
      "Resource((Sparse)?Apply|Scatter|Gather|StridedSlice|CountUpTo).*|"
      "(Anonymous)?(Mutable(Dense)?)?HashTable.*|LookupTable.*|"
      "InitializeTableV2|TensorArray.*|Stack(Push|Pop|Close)?(V2)?|"
      "Mutex(V2|Lock)|ConsumeMutexLock|BoostedTrees.*|CudnnRNN.*|"
      "Random(Crop|Gamma|Poisson(V2)?|Shuffle|StandardNormal|Uniform(Int)?)|"
      "(Parameterized)?TruncatedNormal|Multinomial|SampleDistorted.*|Rng.*|"
      "Stateful(Uniform|StandardNormal|TruncatedNormal|RandomBinomial).*|"
      "(All|(Log)?Uniform|LearnedUnigram)CandidateSampler|"
      "StatelessRandomGetAlg|NonDeterministicInts|Timestamp|DeviceIndex|"
      "If|While|Case|StatefulPartitionedCall|Assert|CheckNumerics(V2)?|"
      "Empty|DeepCopy|GuaranteeConst"};
  // These have outside effects, but TensorFlow does not mark them stateful.
  static const LazyRE2 kUnmarked = {
      ".*(File|Dataset|Iterator|TPU|Xla|Mlir|PyFunc|DTensor).*|Reader.*|"
      "Debug.*|Copy(Host)?|(De|En)codeProto.*|ImmutableConst|Abort|"
      "GenerateVocabRemapping|SymbolicGradient"};
  // This operation only formats a name, and every saver uses it.
  if (operation.name() == "ShardedFilename") return false;
  return operation.stateful() ? !RE2::FullMatch(operation.name(), *kInMemory)
                              : RE2::FullMatch(operation.name(), *kUnmarked);
}

}  // namespace farshore::model
