#include "worker/device/cuda/cuda_graph.h"

#include <vector>

#include "absl/status/status_macros.h"
#include "common/errors.h"
#include "worker/device/cuda/cuda_work.h"

namespace farshore {
namespace {

class CudaGraph final : public Graph {
 public:
  CudaGraph(const CudaDriver& cu, CUstream stream) : cu_(cu), stream_(stream) {}
  ~CudaGraph() override {
    if (executable_) cu_.cuGraphExecDestroy(executable_);
    if (graph_) cu_.cuGraphDestroy(graph_);
  }

  absl::Status Record(CUstream capture, std::span<const Work> work) {
    // Relaxed, because another thread may query the live stream meanwhile.
    ABSL_RETURN_IF_ERROR(cu_.Check(
        cu_.cuStreamBeginCapture(capture, CU_STREAM_CAPTURE_MODE_RELAXED),
        "starting a graph"));
    const absl::Status captured = Capture(capture, work);
    const CUresult ended = cu_.cuStreamEndCapture(capture, &graph_);
    ABSL_RETURN_IF_ERROR(captured);
    ABSL_RETURN_IF_ERROR(
        cu_.Check(ended, "recording a graph", v1::ERROR_REASON_BAD_ARGUMENTS));
    return cu_.Check(cu_.cuGraphInstantiate(&executable_, graph_, 0),
                     "building a graph", v1::ERROR_REASON_BAD_ARGUMENTS);
  }

  absl::Status Run() override {
    return cu_.Check(cu_.cuGraphLaunch(executable_, stream_),
                     "running a graph");
  }

  absl::StatusOr<bool> Replace(size_t step, const Work& work) override {
    const auto* launch = std::get_if<Launch>(&work);
    if (!launch || launch->empty() || !kernels_[step]) return false;
    KernelCall call;
    ABSL_RETURN_IF_ERROR(CudaProgram::Prepare(*launch, call));
    return cu_.cuGraphExecKernelNodeSetParams(executable_, kernels_[step],
                                              &call.params) == CUDA_SUCCESS;
  }

 private:
  absl::Status Capture(CUstream capture, std::span<const Work> work) {
    kernels_.resize(work.size());
    for (size_t step = 0; step < work.size(); ++step) {
      if (absl::Status status = Enqueue(cu_, capture, work[step]);
          !status.ok()) {
        return InContext(absl::StrCat("the graph's op ", step), status);
      }
      const auto* launch = std::get_if<Launch>(&work[step]);
      if (!launch || launch->empty()) continue;
      // What the next node would depend on is the node just added.
      CUstreamCaptureStatus state{};
      const CUgraphNode* latest = nullptr;
      const CUgraphEdgeData* edges = nullptr;
      size_t count = 0;
      ABSL_RETURN_IF_ERROR(cu_.Check(
          cu_.cuStreamGetCaptureInfo(capture, &state, nullptr, nullptr, &latest,
                                     &edges, &count),
          "recording a graph"));
      if (count == 1) kernels_[step] = latest[0];
    }
    return absl::OkStatus();
  }

  const CudaDriver& cu_;
  CUstream stream_;
  CUgraph graph_ = nullptr;
  CUgraphExec executable_ = nullptr;
  // By step; null where the step launches nothing.
  std::vector<CUgraphNode> kernels_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Graph>> RecordCudaGraph(
    const CudaDriver& cu, CUstream capture, CUstream stream,
    std::span<const Work> work) {
  auto graph = std::make_unique<CudaGraph>(cu, stream);
  ABSL_RETURN_IF_ERROR(graph->Record(capture, work));
  return graph;
}

}  // namespace farshore
