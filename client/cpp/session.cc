#include "client/cpp/session.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/functional/overload.h"
#include "absl/status/status_macros.h"
#include "client/cpp/bulk.h"
#include "client/cpp/op_queue.h"
#include "client/cpp/scheduler_calls.h"
#include "common/errors.h"
#include "common/text.h"

namespace farshore::client {

namespace {

absl::Status CheckFits(const Range& range, uint64_t size) {
  if (size <= range.size) return absl::OkStatus();
  return Failure(v1::ERROR_REASON_OUT_OF_RANGE, "the range has ", range.size,
                 " bytes, and the copy ", size);
}

template <typename Message>
Message& Aim(Message* op, const Range& range, const OpQueue* session) {
  op->set_buffer(range.buffer.NumberIn(session));
  op->set_offset(range.offset);
  return *op;
}

absl::Status RunBulk(OpQueue& queue, const v1::Op& op, uint64_t size,
                     Progress progress, absl::FunctionRef<void(Crew&)> start) {
  queue.AwaitBlobs();
  Crew crew(size, std::move(progress));
  if (queue.SendAlone(op, /*times=*/1, /*exclusive=*/false,
                      absl::Seconds(size / kMiB))) {
    start(crew);
  }
  return queue.Sync([&] { return crew.Poll(); }).status();
}

// It has the number 0 unless `object` is one of `session`'s.
v1::NamedObject NamedObjectFor(const NamedObjects::mapped_type& object,
                               const OpQueue* session) {
  v1::NamedObject named;
  const auto number = [&](const Handle* handle) {
    return handle ? handle->ref().NumberIn(session) : 0;
  };
  const auto set_range = [&](const Range& range) {
    Aim(&named, range, session).set_size(range.size);
  };
  std::visit(
      absl::Overload{
          [&](const Buffer* buffer) { set_range(buffer ? *buffer : Range()); },
          [&](const Range& range) { set_range(range); },
          [&](const TypedRange& array) {
            set_range(array.range);
            named.set_dtype(array.type.dtype);
            named.mutable_shape()->Add(array.type.shape.begin(),
                                       array.type.shape.end());
          },
          [&](const Tensor* tensor) { named.set_tensor(number(tensor)); },
          [&](const Model* model) { named.set_model(number(model)); },
          [&](const Program* program) { named.set_program(number(program)); },
          [&](const Graph* graph) { named.set_graph(number(graph)); }},
      object);
  return named;
}

}  // namespace

Handle::Handle(std::shared_ptr<OpQueue> queue, ObjectKind kind, uint32_t number)
    : queue_(std::move(queue)),
      kind_(kind),
      number_(number != 0 ? number : queue_->NewNumber(kind)) {}

Handle& Handle::operator=(Handle&& other) noexcept {
  Handle old(std::move(other));
  std::swap(queue_, old.queue_);
  std::swap(kind_, old.kind_);
  std::swap(number_, old.number_);
  return *this;
}

Handle::~Handle() {
  if (queue_) queue_->Release(kind_, number_);
}

Session::Session(const std::shared_ptr<Connections>& connections,
                 v1::OpenSessionResponse opened)
    : Session(std::make_shared<OpQueue>(connections, opened),
              Blobs(connections), opened) {}

Session::Session(std::shared_ptr<OpQueue> queue, Blobs blobs,
                 v1::OpenSessionResponse& opened)
    : WorkSink(queue.get()),
      queue_(std::move(queue)),
      blobs_(std::move(blobs)),
      opened_(std::move(opened)) {}

// If the server does not hear of it, the lease runs out.
Session::~Session() {
  if (queue_) queue_->Close().IgnoreError();
}

bool Session::direct() const { return queue_->direct(); }
void Session::Add(v1::Op op) { queue_->Add(std::move(op)); }
void Session::Flush() { queue_->Flush(); }
absl::Status Session::Close() { return queue_->Close(); }

absl::Status Session::Sync() {
  queue_->Flush(/*even_if_empty=*/true);
  return queue_->Sync().status();
}

absl::StatusOr<v1::OpResult> Session::Await(v1::Op op) {
  Add(std::move(op));
  return queue_->Sync();
}

Buffer Session::Allocate(uint64_t size, BufferOptions options) {
  Buffer buffer(queue_, size);
  v1::Op op;
  v1::BufferAlloc& alloc = *op.mutable_buffer_alloc();
  alloc.set_buffer(buffer.ref().number);
  alloc.set_size(size);
  alloc.set_host_visible(options.host_visible);
  alloc.set_uncached(options.uncached);
  alloc.set_uninitialized(options.uninitialized);
  Add(std::move(op));
  return buffer;
}

Buffer Session::View(const Range& range) {
  Buffer buffer(queue_, range.size);
  v1::Op op;
  v1::BufferView& view = *op.mutable_buffer_view();
  view.set_buffer(buffer.ref().number);
  view.set_parent(range.buffer.NumberIn(session()));
  view.set_offset(range.offset);
  view.set_size(range.size);
  Add(std::move(op));
  return buffer;
}

Program Session::Compile(const Source& source) {
  Program program(queue_);
  v1::Op op;
  v1::ProgramAlloc& alloc = *op.mutable_program_alloc();
  alloc.set_program(program.ref().number);
  alloc.set_language(source.language);
  alloc.set_entry(source.entry);
  alloc.mutable_options()->Add(source.options.begin(), source.options.end());
  alloc.mutable_defines()->insert(source.defines.begin(), source.defines.end());
  uint64_t inline_room = kMaxInlineBytes;
  SetContent(source.code, inline_room, *alloc.mutable_content());
  for (const auto& [name, text] : source.headers) {
    SetContent(text, inline_room, (*alloc.mutable_headers())[name]);
  }
  Add(std::move(op));
  return program;
}

void Session::SetContent(const std::string& bytes, uint64_t& inline_room,
                         v1::Content& content) {
  if (bytes.size() <= inline_room) {
    inline_room -= bytes.size();
    content.set_data(bytes);
  } else if (absl::StatusOr<v1::Content> uploaded = blobs_.Upload(bytes);
             uploaded.ok()) {
    content = *std::move(uploaded);
  } else {
    queue_->Fail(uploaded.status());
  }
}

absl::Status Session::Write(const Range& to, Bytes data, Progress progress) {
  const std::string_view bytes = data.view();
  ABSL_RETURN_IF_ERROR(CheckFits(to, bytes.size()));
  v1::Op op;
  v1::CopyIn& copy = Aim(op.mutable_copy_in(), to, session());
  if (bytes.size() <= kMaxInlineBytes) {
    copy.mutable_content()->set_data(bytes);
    Add(std::move(op));
    return absl::OkStatus();
  }
  const uint64_t bulk = queue_->NewBulkId();
  copy.set_bulk(bulk);
  copy.set_size(bytes.size());
  return RunBulk(
      *queue_, op, bytes.size(), std::move(progress),
      [&](Crew& crew) { StartUpload(crew, queue_->route(), bulk, bytes); });
}

void Session::Write(const Range& to, const v1::Content& content) {
  v1::Op op;
  *Aim(op.mutable_copy_in(), to, session()).mutable_content() = content;
  Add(std::move(op));
}

void Session::Import(const Range& to, const std::string& ticket) {
  v1::Op op;
  Aim(op.mutable_buffer_import(), to, session()).set_ticket(ticket);
  Add(std::move(op));
}

absl::Status Session::Read(const Range& from, MutableBytes into,
                           Progress progress) {
  const std::span<char> bytes = into.span();
  ABSL_RETURN_IF_ERROR(CheckFits(from, bytes.size()));
  v1::Op op;
  v1::CopyOut& copy = Aim(op.mutable_copy_out(), from, session());
  copy.set_size(bytes.size());
  if (bytes.size() <= kMaxInlineBytes) {
    ABSL_ASSIGN_OR_RETURN(const v1::OpResult result, Await(std::move(op)));
    if (result.data().size() != bytes.size()) {
      return absl::InternalError(
          "the server sent another size than was asked for");
    }
    std::ranges::copy(result.data(), bytes.begin());
    return absl::OkStatus();
  }
  const uint64_t bulk = queue_->NewBulkId();
  copy.set_bulk(bulk);
  return RunBulk(
      *queue_, op, bytes.size(), std::move(progress),
      [&](Crew& crew) { StartDownload(crew, queue_->route(), bulk, bytes); });
}

absl::StatusOr<v1::Content> Session::Store(const Range& from) {
  v1::Op op;
  v1::CopyOut& copy = Aim(op.mutable_copy_out(), from, session());
  copy.set_size(from.size);
  copy.set_to_blob(true);
  ABSL_ASSIGN_OR_RETURN(const v1::OpResult result, Await(std::move(op)));
  return result.content();
}

absl::StatusOr<std::string> Session::Export(const Range& from) {
  v1::Op op;
  Aim(op.mutable_buffer_export(), from, session()).set_size(from.size);
  ABSL_ASSIGN_OR_RETURN(const v1::OpResult result, Await(std::move(op)));
  return result.ticket();
}

Graph Session::Record(GraphBuilder builder) {
  if (builder.session() != session()) {
    queue_->Fail(Failure(v1::ERROR_REASON_INVALID_REQUEST,
                         "the graph was built for another session"));
  }
  Graph graph(queue_);
  v1::Op op;
  *op.mutable_graph_record() = std::move(builder.record_);
  op.mutable_graph_record()->set_graph(graph.ref().number);
  Add(std::move(op));
  return graph;
}

v1::Op Session::RunOp(const Graph& graph,
                      absl::Span<const Replacement> replacements) const {
  v1::Op op;
  v1::GraphRun& run = *op.mutable_graph_run();
  run.set_graph(graph.ref().NumberIn(session()));
  for (const Replacement& replacement : replacements) {
    replacement.WriteTo(*run.add_values(), session());
  }
  return op;
}

void Session::Run(const Graph& graph,
                  absl::Span<const Replacement> replacements) {
  Add(RunOp(graph, replacements));
}

absl::StatusOr<absl::Duration> Session::Time(const Program& program,
                                             const Shape& shape,
                                             absl::Span<const Arg> args,
                                             Timing timing) {
  v1::Op op = LaunchOp(program, shape, args);
  op.mutable_program_exec()->set_timed(true);
  op.mutable_program_exec()->set_flush_cache(timing.flush_cache);
  return MedianTime(op, timing);
}

absl::StatusOr<absl::Duration> Session::Time(
    const Graph& graph, absl::Span<const Replacement> replacements,
    Timing timing) {
  v1::Op op = RunOp(graph, replacements);
  op.mutable_graph_run()->set_timed(true);
  op.mutable_graph_run()->set_flush_cache(timing.flush_cache);
  return MedianTime(op, timing);
}

absl::StatusOr<absl::Duration> Session::MedianTime(const v1::Op& op,
                                                   Timing timing) {
  if (timing.warm_up < 0 || timing.repeats < 1 ||
      timing.warm_up > kMaxOpsPerBatch - timing.repeats) {
    return absl::InvalidArgumentError(absl::StrCat(
        "warm_up must be at least 0, repeats at least 1, and their sum at "
        "most ",
        kMaxOpsPerBatch));
  }
  const int runs = timing.warm_up + timing.repeats;
  queue_->SendAlone(op, runs, timing.exclusive, absl::ZeroDuration());
  ABSL_ASSIGN_OR_RETURN(const OpQueue::Results results, queue_->SyncResults());
  if (results.size() != runs) {
    return absl::InternalError("the server did not time every run");
  }
  std::vector<absl::Duration> times;
  for (int i = timing.warm_up; i < runs; ++i) {
    times.push_back(FromProto(results[i].device_time()));
  }
  std::ranges::sort(times);
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

absl::StatusOr<v1::Checkpoint> Session::Save(const std::string& name,
                                             const NamedObjects& objects,
                                             bool replace) {
  v1::SaveCheckpointRequest request;
  request.set_session_id(id());
  request.set_name(name);
  request.set_replace(replace);
  for (const auto& [key, object] : objects) {
    const v1::NamedObject& named = (*request.mutable_objects())[key] =
        NamedObjectFor(object, session());
    if ((named.buffer() | named.program() | named.graph() | named.tensor() |
         named.model()) == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(key), " is no object of this session"));
    }
  }
  ABSL_RETURN_IF_ERROR(Sync());
  return AskToSave(*queue_->route().connections(), std::move(request));
}

absl::StatusOr<v1::NamedObject> Session::FindNamed(
    const std::string& name, v1::NamedObject::NumberCase kind) const {
  const auto& objects = checkpoint().objects();
  const auto it = objects.find(name);
  if (it == objects.end() || it->second.number_case() != kind ||
      taken_.contains(name)) {
    return absl::NotFoundError(
        absl::StrCat("the session's checkpoint has no such object as ",
                     Quoted(name), ", or it was taken"));
  }
  return it->second;
}

absl::StatusOr<v1::NamedObject> Session::TakeNamed(
    const std::string& name, v1::NamedObject::NumberCase kind) {
  absl::StatusOr<v1::NamedObject> named = FindNamed(name, kind);
  if (named.ok()) taken_.insert(name);
  return named;
}

absl::StatusOr<Buffer> Session::TakeBuffer(const std::string& name) {
  ABSL_ASSIGN_OR_RETURN(const v1::NamedObject named,
                        FindNamed(name, v1::NamedObject::kBuffer));
  Buffer view =
      View({{session(), named.buffer()}, named.offset(), named.size()});
  // An earlier error would drop the view, so the name is taken only now.
  ABSL_RETURN_IF_ERROR(Sync());
  taken_.insert(name);
  queue_->Release(ObjectKind::kBuffer, named.buffer());
  return view;
}

absl::StatusOr<Program> Session::TakeProgram(const std::string& name) {
  ABSL_ASSIGN_OR_RETURN(const v1::NamedObject named,
                        TakeNamed(name, v1::NamedObject::kProgram));
  return Program(queue_, named.program());
}

absl::StatusOr<Graph> Session::TakeGraph(const std::string& name) {
  ABSL_ASSIGN_OR_RETURN(const v1::NamedObject named,
                        TakeNamed(name, v1::NamedObject::kGraph));
  return Graph(queue_, named.graph());
}

}  // namespace farshore::client
