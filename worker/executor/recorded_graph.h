#ifndef FARSHORE_WORKER_EXECUTOR_RECORDED_GRAPH_H_
#define FARSHORE_WORKER_EXECUTOR_RECORDED_GRAPH_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "worker/executor/objects.h"

namespace farshore {

// A device's graph, together with what it was recorded from, so that a run can
// replace values and the next can have the recorded ones back.
class RecordedGraph {
 public:
  using Lowered =
      google::protobuf::RepeatedPtrField<internal::v1::LoweredLaunch>;

  // The first three must outlive the graph. `lowered` stands for its `reduce`s.
  static absl::StatusOr<std::unique_ptr<RecordedGraph>> Record(
      Device& device, Timeline& timeline, const Objects& objects,
      const v1::GraphRecord& op, const Lowered& lowered = {});
  ~RecordedGraph() { timeline_.Retire(std::move(graph_)); }

  // Makes the device's graph what `run` asks for, changing only what differs.
  absl::Status Prepare(const v1::GraphRun& run);
  absl::Status Run() { return graph_->Run(); }

  const std::vector<Work>& recorded() const { return recorded_; }
  const std::vector<v1::GraphOrder>& orders() const { return orders_; }
  const std::vector<v1::GraphParameter>& parameters() const {
    return parameters_;
  }

 private:
  // The steps that differ from the recording.
  using Changes = absl::flat_hash_map<size_t, Work>;

  RecordedGraph(Device& device, Timeline& timeline, const Objects& objects)
      : device_(device), timeline_(timeline), objects_(objects) {}

  absl::Status Add(const v1::Op& step);
  absl::StatusOr<Changes> ChangesOf(const v1::GraphRun& run) const;
  absl::Status Apply(const v1::GraphValue& value, const v1::GraphSlot& slot,
                     Work& work) const;
  absl::Status RecordAgain(Changes changes);

  Device& device_;
  Timeline& timeline_;
  const Objects& objects_;
  KeepAlive keep_;
  std::vector<Work> recorded_;
  // Where the arguments go, for the steps that launch a program of the user's.
  absl::flat_hash_map<size_t, ArgumentSlots> slots_;
  std::vector<v1::GraphParameter> parameters_;
  std::vector<v1::GraphOrder> orders_;
  std::unique_ptr<Graph> graph_;
  // What `graph_` has now. These do not keep their buffers alive, and are only
  // compared.
  Changes installed_;
};

using Graphs = absl::flat_hash_map<uint32_t, std::unique_ptr<RecordedGraph>>;

}  // namespace farshore

#endif  // FARSHORE_WORKER_EXECUTOR_RECORDED_GRAPH_H_
