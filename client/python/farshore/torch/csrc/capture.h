#ifndef FARSHORE_TORCH_CSRC_CAPTURE_H_
#define FARSHORE_TORCH_CSRC_CAPTURE_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "csrc/session.h"

namespace farshore::extension {

// The tensors that a compiled function is called with, as a graph's inputs.
// Tensors that share a storage are one input, so their aliasing is kept.
struct GraphInputs {
  struct Input {
    c10::Storage storage;
    // The range that its tensors reach, in bytes.
    uint64_t start = UINT64_MAX;
    uint64_t end = 0;
  };

  // Nothing if the tensors are not all on one device, or small and on the CPU.
  static std::optional<GraphInputs> Of(at::TensorList tensors,
                                       c10::IntArrayRef integers);

  Session* session = nullptr;
  std::vector<Input> inputs;
  // Equal for calls that one recording serves.
  std::string signature;
};

// The calls of one run of a compiled function, as a graph that runs them again.
class Recording {
 public:
  ~Recording() { session_.Forget(*definition_); }

  std::vector<at::Tensor> Run(const GraphInputs& inputs) const;

 private:
  friend class Capture;

  struct Output {
    Layout layout;
    // Counts the inputs, and then the new buffers.
    size_t storage = 0;
    // In bytes, from the start of the input or of the buffer.
    uint64_t offset = 0;
  };

  explicit Recording(Session& session) : session_(session) {}

  Session& session_;
  std::shared_ptr<Definition> definition_ = std::make_shared<Definition>();
  // The graph's further inputs: tensors that the function found elsewhere.
  std::vector<GraphInputs::Input> constants_;
  std::vector<uint64_t> sizes_;
  std::vector<Output> outputs_;
};

// Notes the calls that this thread records. They also run, so a capture that
// has to be abandoned, as for a read, loses nothing.
class Capture {
 public:
  // While one lives, the thread has no capture.
  class Pause {
   public:
    Pause();
    ~Pause();

   private:
    std::unique_ptr<Capture> paused_;
  };

  static void Begin(GraphInputs inputs);
  static Capture* Current();
  static void Abandon();
  // Null if the capture was abandoned.
  static std::unique_ptr<Recording> End(at::TensorList outputs);

  // Keeps a storage alive that a call is about to use, in case it is a
  // constant.
  void Hold(const c10::Storage& storage);
  // A null `definition` only allocates.
  void Add(const Session& session,
           const std::shared_ptr<Definition>& definition, const Call& call);

 private:
  // An input, a constant, or a buffer that a call made.
  struct Place {
    bool made = false;
    uint32_t index = 0;
  };
  struct Step {
    uint32_t operation = 0;
    std::vector<Place> inputs;
    std::vector<uint64_t> offsets;
    std::string variables;
    std::vector<uint64_t> sizes;
  };

  explicit Capture(GraphInputs inputs);

  uint32_t NumberOf(Place place) const;
  // Makes `offset` relative to the place. False if it is outside.
  bool Rebase(Place place, uint64_t& offset) const;
  std::unique_ptr<Recording> Finish(at::TensorList outputs);

  GraphInputs inputs_;
  size_t parameters_;
  // By Buffer::serial.
  std::unordered_map<uint64_t, Place> places_;
  std::unordered_map<std::shared_ptr<Definition>, uint32_t> operations_;
  std::string graph_;
  std::vector<Step> steps_;
  std::vector<uint64_t> made_sizes_;
  uint64_t weight_ = 0;
};

}  // namespace farshore::extension

#endif  // FARSHORE_TORCH_CSRC_CAPTURE_H_
