// Copies to, from and between devices.

#include <torch/library.h>

#include <string_view>

#include "csrc/allocator.h"
#include "csrc/capture.h"
#include "csrc/inference.h"
#include "csrc/kernel.h"
#include "csrc/python.h"

namespace farshore::extension {
namespace {

// Larger uploads travel beside the batches. On a slow link they go by content,
// so that most of a model crosses it once.
constexpr size_t kMaxInlineBytes = 1 << 20;
constexpr size_t kMaxInlineBytesOnSlowLink = 8 << 10;

bool SameLayout(const at::Tensor& a, const at::Tensor& b) {
  return a.scalar_type() == b.scalar_type() && a.sizes() == b.sizes() &&
         (a.strides() == b.strides() ||
          (a.is_contiguous() && b.is_contiguous())) &&
         a.is_conj() == b.is_conj() && a.is_neg() == b.is_neg();
}

at::Tensor Dense(const at::Tensor& tensor) {
  return tensor.is_non_overlapping_and_dense() ? tensor : tensor.contiguous();
}

// Whether the tensor is all of a storage that the worker does not have yet.
// Only such a one is written directly, since a plain write would not heal
// poison.
bool IsFresh(const at::Tensor& tensor) {
  return BufferOf(tensor.storage()).number == 0 &&
         tensor.is_non_overlapping_and_dense() &&
         tensor.nbytes() == tensor.storage().nbytes() && !Capture::Current();
}

// Another tensor, so that Python's reference to it changes nothing for the
// user's.
at::Tensor Alias(const at::Tensor& tensor) {
  return Layout::Of(tensor).Over(tensor.storage(), tensor.storage_offset());
}

void CopyOnDevice(const at::Tensor& to, const at::Tensor& from) {
  static const c10::OperatorHandle kCopy =
      c10::Dispatcher::singleton().findSchemaOrThrow("aten::copy_", "");
  c10::Stack stack{to, from, false};
  RunRemotely(kCopy, &stack);
}

// `to` is fresh.
void Upload(const at::Tensor& to, const at::Tensor& from, bool non_blocking) {
  // In a graph, the values become a constant.
  const Capture::Pause pause;
  const bool borrowed = SameLayout(to, from);
  const at::Tensor host =
      borrowed ? from : Layout::Of(to).Empty(c10::kCPU).copy_(from);
  Buffer& buffer = BufferOf(to.storage());
  Session& session = buffer.session;
  if (host.nbytes() <= (session.options().slow_link ? kMaxInlineBytesOnSlowLink
                                                    : kMaxInlineBytes)) {
    return session.Write(
        buffer,
        {static_cast<const char*>(host.const_data_ptr()), host.nbytes()});
  }
  // As with CUDA, pinned memory of a non-blocking copy stays unchanged until
  // the user has waited for the device.
  const bool stable =
      !borrowed || (non_blocking && IsPinned(host.const_data_ptr()));
  static const PythonFunction kUpload("farshore_python::upload");
  session.Prepare(buffer);
  buffer.awaits_upload = true;
  kUpload(Alias(to), int64_t{buffer.number}, Alias(host), stable);
}

void Download(const at::Tensor& to, const at::Tensor& from) {
  const at::Tensor source = Dense(from);
  const at::Tensor host =
      SameLayout(to, source) ? to : Layout::Of(source).Empty(c10::kCPU);
  Buffer& buffer = BufferOf(source.storage());
  buffer.session.Prepare(buffer);
  buffer.session.NoteWaited();
  static const PythonFunction kRead("farshore_python::read");
  kRead(int64_t{source.device().index()}, int64_t{buffer.number},
        static_cast<int64_t>(OffsetOf(source)),
        AddressOf(host.mutable_data_ptr()),
        static_cast<int64_t>(host.nbytes()));
  if (!host.is_same(to)) to.copy_(host);
}

// From worker to worker. `to` is fresh, and has the layout of `from`.
void Transfer(const at::Tensor& to, const at::Tensor& from) {
  Buffer& source = BufferOf(from.storage());
  Buffer& destination = BufferOf(to.storage());
  for (Buffer* buffer : {&source, &destination}) {
    buffer->session.Prepare(*buffer);
    buffer->session.NoteWaited();
  }
  static const PythonFunction kTransfer("farshore_python::transfer");
  kTransfer(int64_t{to.device().index()}, int64_t{destination.number},
            int64_t{from.device().index()}, int64_t{source.number},
            static_cast<int64_t>(OffsetOf(from)),
            static_cast<int64_t>(from.nbytes()));
}

at::Tensor& Copy(at::Tensor& to, const at::Tensor& from, bool non_blocking) {
  if (from._is_zerotensor()) return to.zero_();
  if (to.device() == from.device()) {
    CopyOnDevice(to, from);
    return to;
  }
  TORCH_CHECK(!InDryRun(), "a dry run cannot copy between devices");
  // It throws PyTorch's usual error.
  from.expand(to.sizes());
  if (to.numel() == 0) return to;
  if (!to.is_privateuseone()) {
    TORCH_CHECK(to.is_cpu(), "copy from ", from.device(), " to ", to.device(),
                " through the CPU");
    Download(to, from);
    return to;
  }
  const at::Tensor source =
      from.is_privateuseone() ? Dense(from) : Dense(from.cpu());
  const bool direct =
      IsFresh(to) &&
      (source.is_cpu() ? source.sizes() == to.sizes() : SameLayout(to, source));
  const at::Tensor target = direct ? to : Layout::Of(source).Empty(to.device());
  if (source.is_cpu()) {
    Upload(target, source, non_blocking);
  } else {
    Transfer(target, source);
  }
  if (!direct) CopyOnDevice(to, target);
  return to;
}

// For PyTorch's fallback to the CPU.
at::Tensor CopyAndResize(const at::Tensor& from, const at::Tensor& to) {
  return to.resize_(from.sizes()).copy_(from);
}

c10::Scalar Item(const at::Tensor& self) {
  TORCH_CHECK(!InDryRun(), "a dry run cannot read a value");
  const at::Tensor element = self.dim() == 0 ? self : self.as_strided({}, {});
  const at::Tensor host = Layout::Of(element).Empty(c10::kCPU);
  Download(host, element);
  return host.item();
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("copy_", Copy);
  m.impl("_copy_from",
         [](const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
           return at::Tensor(to.copy_(from, non_blocking));
         });
  m.impl("_copy_from_and_resize", CopyAndResize);
  m.impl("_local_scalar_dense", Item);
}

}  // namespace farshore::extension
