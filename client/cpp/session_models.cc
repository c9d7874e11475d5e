// A session's calls on SavedModels.

#include <fcntl.h>
#include <sys/mman.h>

#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cpp/op_queue.h"
#include "client/cpp/session.h"
#include "common/file.h"

namespace farshore::client {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<v1::Content> UploadFile(const Blobs& blobs,
                                       const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(const UniqueFd file, OpenFile(path, O_RDONLY));
  ABSL_ASSIGN_OR_RETURN(const Mapping bytes,
                        Mapping::Create(file.get(), PROT_READ));
  return blobs.Upload(AsText(bytes.bytes()));
}

}  // namespace

absl::StatusOr<Model> Session::LoadModel(const fs::path& folder,
                                         const std::vector<std::string>& tags) {
  std::vector<fs::path> paths = {folder / "saved_model.pb"};
  for (const char* part : {"variables", "assets"}) {
    // A model needs neither folder.
    std::error_code error;
    if (!fs::is_directory(folder / part, error)) continue;
    for (fs::recursive_directory_iterator entry(folder / part, error), end;
         entry != end; entry.increment(error)) {
      if (entry->is_regular_file(error)) paths.push_back(*entry);
    }
    ABSL_RETURN_IF_ERROR(
        absl::ErrnoToStatus(error.value(), (folder / part).native()));
  }
  v1::Op op;
  v1::ModelLoad& load = *op.mutable_model_load();
  for (const fs::path& path : paths) {
    ABSL_ASSIGN_OR_RETURN(
        (*load.mutable_files())[path.lexically_relative(folder).native()],
        UploadFile(blobs_, path));
  }
  load.mutable_tags()->Add(tags.begin(), tags.end());
  Model model(queue_);
  load.set_model(model.ref().number);
  ABSL_RETURN_IF_ERROR(Await(std::move(op)).status());
  return model;
}

absl::StatusOr<v1::ModelInfo> Session::Describe(const Model& model) {
  v1::Op op;
  op.mutable_model_describe()->set_model(model.ref().NumberIn(session()));
  ABSL_ASSIGN_OR_RETURN(const v1::OpResult result, Await(std::move(op)));
  return result.model();
}

std::vector<Tensor> Session::Run(const Model& model, std::string_view signature,
                                 const std::map<std::string, TensorRef>& inputs,
                                 const std::vector<std::string>& outputs) {
  v1::Op op;
  v1::ModelRun& run = *op.mutable_model_run();
  run.set_model(model.ref().NumberIn(session()));
  run.set_signature(signature);
  for (const auto& [name, tensor] : inputs) {
    v1::NamedTensor& input = *run.add_inputs();
    input.set_name(name);
    input.set_tensor(tensor.NumberIn(session()));
  }
  std::vector<Tensor> made;
  for (const std::string& name : outputs) {
    made.push_back(Tensor(queue_));
    v1::NamedTensor& output = *run.add_outputs();
    output.set_name(name);
    output.set_tensor(made.back().ref().number);
  }
  Add(std::move(op));
  return made;
}

absl::StatusOr<Model> Session::TakeModel(const std::string& name) {
  ABSL_ASSIGN_OR_RETURN(const v1::NamedObject named,
                        TakeNamed(name, v1::NamedObject::kModel));
  return Model(queue_, named.model());
}

}  // namespace farshore::client
