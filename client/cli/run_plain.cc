#include "client/cli/run_plain.h"

#include <algorithm>
#include <iostream>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cli/job_outputs.h"
#include "client/cli/output.h"
#include "client/cli/task_reader.h"
#include "common/clock.h"
#include "common/errors.h"
#include "common/names.h"
#include "worker/inventory.h"

namespace farshore::cli {

namespace {

// How long a job queues for a device.
constexpr absl::Duration kDeviceWait = absl::Minutes(10);
// How long a run that is killed keeps its device.
constexpr absl::Duration kRunLease = absl::Seconds(30);

// Narrows the selector to the one API that runs all the programs, if only one
// does.
absl::Status ChooseApi(const v1::Task& task, v1::DeviceSelector& selector) {
  for (const v1::TaskProgram& program : task.programs()) {
    const auto has = [&](v1::Api api) {
      return std::ranges::any_of(program.sources(), [&](const auto& source) {
        return ApiOf(source.language()) == api;
      });
    };
    if (has(v1::API_CUDA) && has(v1::API_VULKAN)) continue;
    if (selector.api() != v1::API_UNSPECIFIED && !has(selector.api())) {
      return absl::InvalidArgumentError(
          absl::StrCat(program.label(), ": the program has no file for ",
                       NameOf(selector.api()), ", which the job needs"));
    }
    selector.set_api(has(v1::API_CUDA) ? v1::API_CUDA : v1::API_VULKAN);
  }
  return absl::OkStatus();
}

client::Extent ExtentOf(
    const google::protobuf::RepeatedField<uint32_t>& sizes) {
  if (sizes.empty()) return client::kKernelsOwnSize;
  const auto at = [&](int i) { return i < sizes.size() ? sizes[i] : 1; };
  return {at(0), at(1), at(2)};
}

// It waits after each part, so that an error names its line.
class PlainRun {
 public:
  PlainRun(const Job& job, client::Session session,
           std::optional<client::Blobs> blobs, internal::v1::RunReport& report)
      : job_(job),
        session_(std::move(session)),
        blobs_(std::move(blobs)),
        report_(report) {}

  absl::Status Run(const std::filesystem::path& out) {
    const v1::Task& task = job_.plain->task;
    for (const v1::TaskProgram& program : task.programs()) {
      ABSL_RETURN_IF_ERROR(InContext(program.label(), Compile(program)));
    }
    for (const v1::TaskBuffer& buffer : task.buffers()) {
      ABSL_RETURN_IF_ERROR(InContext(buffer.label(), Allocate(buffer)));
    }
    for (const v1::TaskStep& step : task.steps()) {
      ABSL_RETURN_IF_ERROR(InContext(step.label(), Launch(step.run())));
    }
    for (const v1::TaskOutput& output : task.outputs()) {
      ABSL_RETURN_IF_ERROR(Save(output, out));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Compile(const v1::TaskProgram& program) {
    const auto alloc = std::ranges::find_if(
        program.sources(), [&](const v1::ProgramAlloc& candidate) {
          return std::ranges::count(session_.device().languages(),
                                    candidate.language()) > 0;
        });
    if (alloc == program.sources().end()) {
      return absl::FailedPreconditionError(
          absl::StrCat(session_.device().id(),
                       " takes none of the program's languages; `farshore "
                       "doctor` on its machine says why"));
    }
    ABSL_ASSIGN_OR_RETURN(const auto code,
                          job_.inputs.BytesOf(alloc->content()));
    client::Source source{alloc->language(),
                          *code,
                          alloc->entry(),
                          {alloc->options().begin(), alloc->options().end()},
                          {alloc->defines().begin(), alloc->defines().end()}};
    for (const auto& [name, content] : alloc->headers()) {
      ABSL_ASSIGN_OR_RETURN(const auto header, job_.inputs.BytesOf(content));
      source.headers[name] = *header;
    }
    programs_.push_back(session_.Compile(source));
    return NamingSourceFile(session_.Sync(),
                            program.files(alloc - program.sources().begin()));
  }

  absl::Status Allocate(const v1::TaskBuffer& buffer) {
    const client::Buffer& allocated =
        buffers_.emplace_back(session_.Allocate(buffer.size()));
    ABSL_ASSIGN_OR_RETURN(const auto data,
                          job_.inputs.BytesOf(buffer.data().content()));
    const std::string doing = absl::StrCat("uploading for ", buffer.label());
    if (blobs_ && data->size() > kMiB) {
      const absl::StatusOr<v1::Content> content =
          blobs_->Upload(*data, ProgressOf(doing));
      if (content.ok()) session_.Write(allocated, *content);
      // An input that the store cannot hold goes straight to the device.
      absl::Status status = content.ok() ? session_.Sync() : content.status();
      if (ReasonOf(status) != v1::ERROR_REASON_MISSING_BLOBS &&
          !absl::IsResourceExhausted(content.status())) {
        return status;
      }
    }
    ABSL_RETURN_IF_ERROR(session_.Write(allocated, *data, ProgressOf(doing)));
    return session_.Sync();
  }

  absl::Status Launch(const v1::ProgramExec& launch) {
    std::vector<client::Arg> args;
    for (const v1::Arg& arg : launch.args()) {
      const auto size =
          arg.has_size() ? std::optional(arg.size()) : std::nullopt;
      args.push_back(arg.has_buffer()
                         ? client::Arg::Array(buffers_[arg.buffer() - 1].Slice(
                                                  arg.offset(), size),
                                              arg.dtype())
                         : client::Arg::Scalar(arg));
    }
    const client::Shape shape{ExtentOf(launch.groups()),
                              ExtentOf(launch.threads()),
                              launch.shared_memory()};
    ABSL_ASSIGN_OR_RETURN(
        const absl::Duration time,
        session_.Time(programs_[launch.program() - 1], shape, args,
                      {.exclusive = false, .warm_up = 0, .repeats = 1}));
    const std::string& name = job_.plain->step_names[report_.steps_size()];
    internal::v1::RunReport::Step& done = *report_.add_steps();
    done.set_program(name);
    *done.mutable_device_time() = ToProto(time);
    return absl::OkStatus();
  }

  absl::Status Save(const v1::TaskOutput& output,
                    const std::filesystem::path& out) {
    const client::Buffer& buffer = buffers_[output.buffer() - 1];
    std::string bytes(buffer.size(), '\0');
    ABSL_RETURN_IF_ERROR(
        session_.Read(buffer, bytes,
                      ProgressOf(absl::StrCat("downloading ", output.name()))));
    ABSL_ASSIGN_OR_RETURN(const std::filesystem::path path,
                          WriteOutput(output, std::move(bytes), out));
    report_.add_outputs(path.native());
    return absl::OkStatus();
  }

  const Job& job_;
  client::Session session_;
  const std::optional<client::Blobs> blobs_;
  internal::v1::RunReport& report_;
  std::vector<client::Program> programs_;
  std::vector<client::Buffer> buffers_;
};

}  // namespace

absl::StatusOr<client::Session> OpenForPlainJob(const client::Client& client,
                                                const v1::Task& task) {
  v1::OpenSessionRequest request;
  *request.mutable_device() = task.device();
  ABSL_RETURN_IF_ERROR(ChooseApi(task, *request.mutable_device()));
  *request.mutable_lease() = ToProto(kRunLease);
  if (auto session = client.Open(request);
      !absl::IsResourceExhausted(session.status())) {
    return session;
  }
  std::cerr << "waiting for a free device, for up to " << kDeviceWait << "\n";
  *request.mutable_wait() = ToProto(kDeviceWait);
  return client.Open(request);
}

absl::Status RunPlainJob(const Job& job, client::Session session,
                         std::optional<client::Blobs> blobs,
                         const std::filesystem::path& out,
                         internal::v1::RunReport& report) {
  return PlainRun(job, std::move(session), std::move(blobs), report).Run(out);
}

}  // namespace farshore::cli
