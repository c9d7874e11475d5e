#include <array>
#include <string>

#include "absl/status/status_macros.h"
#include "worker/device/cuda/cuda_work.h"

namespace farshore {
namespace {

CUarray_format ArrayFormatOf(const TextureFormat& format) {
  using enum TextureFormat::Kind;
  if (format.kind == kFloat) {
    return format.bits == 16 ? CU_AD_FORMAT_HALF : CU_AD_FORMAT_FLOAT;
  }
  constexpr std::array kUnsigned = {CU_AD_FORMAT_UNSIGNED_INT8,
                                    CU_AD_FORMAT_UNSIGNED_INT16,
                                    CU_AD_FORMAT_UNSIGNED_INT32};
  constexpr std::array kSigned = {CU_AD_FORMAT_SIGNED_INT8,
                                  CU_AD_FORMAT_SIGNED_INT16,
                                  CU_AD_FORMAT_SIGNED_INT32};
  return (format.kind == kSint ? kSigned : kUnsigned)[format.bits / 16];
}

class CudaTexture final : public Texture {
 public:
  CudaTexture(const CudaDriver& cu, CUstream stream, const TextureSpec& spec)
      : cu_(cu), stream_(stream), spec_(spec) {}
  ~CudaTexture() override {
    if (object_ && spec_.writable) cu_.cuSurfObjectDestroy(object_);
    if (object_ && !spec_.writable) cu_.cuTexObjectDestroy(object_);
    if (array_) cu_.cuArrayDestroy(array_);
  }

  absl::Status Create() {
    const CUDA_ARRAY3D_DESCRIPTOR shape{
        .Width = spec_.width,
        .Height = spec_.height,
        .Format = ArrayFormatOf(spec_.format),
        .NumChannels = static_cast<unsigned>(spec_.format.channels),
        .Flags = spec_.writable ? CUDA_ARRAY3D_SURFACE_LDST : 0U};
    ABSL_RETURN_IF_ERROR(Check(cu_.cuArray3DCreate(&array_, &shape)));
    CUDA_RESOURCE_DESC resource{.resType = CU_RESOURCE_TYPE_ARRAY};
    resource.res.array.hArray = array_;
    if (spec_.writable)
      return Check(cu_.cuSurfObjectCreate(&object_, &resource));
    const CUDA_TEXTURE_DESC sampling{
        .addressMode = {CU_TR_ADDRESS_MODE_CLAMP, CU_TR_ADDRESS_MODE_CLAMP},
        .filterMode =
            spec_.linear ? CU_TR_FILTER_MODE_LINEAR : CU_TR_FILTER_MODE_POINT,
        .flags =
            spec_.format.loads() == "float" ? 0U : CU_TRSF_READ_AS_INTEGER};
    return Check(
        cu_.cuTexObjectCreate(&object_, &resource, &sampling, nullptr));
  }

  absl::Status Load(const Range& from) override {
    return Move({.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                 .srcDevice = CudaBuffer::AddressOf(from),
                 .dstMemoryType = CU_MEMORYTYPE_ARRAY,
                 .dstArray = array_});
  }

  absl::Status Store(const Range& to) override {
    return Move({.srcMemoryType = CU_MEMORYTYPE_ARRAY,
                 .srcArray = array_,
                 .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                 .dstDevice = CudaBuffer::AddressOf(to)});
  }

  Argument argument() const override {
    return std::string(reinterpret_cast<const char*>(&object_), sizeof object_);
  }

 private:
  // Uses the 3D copy, since the 2D one may refuse a pitch that the driver did
  // not choose.
  absl::Status Move(CUDA_MEMCPY3D copy) const {
    copy.WidthInBytes = copy.srcPitch = copy.dstPitch =
        spec_.width * spec_.format.texel_bytes();
    copy.Height = copy.srcHeight = copy.dstHeight = spec_.height;
    copy.Depth = 1;
    return Check(cu_.cuMemcpy3DAsync(&copy, stream_));
  }

  absl::Status Check(CUresult result) const {
    return cu_.Check(result, "binding a texture",
                     v1::ERROR_REASON_BAD_ARGUMENTS);
  }

  const CudaDriver& cu_;
  CUstream stream_;
  const TextureSpec spec_;
  CUarray array_ = nullptr;
  // A writable texture has a CUsurfObject instead, which is the same type.
  CUtexObject object_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Texture>> CreateCudaTexture(
    const CudaDriver& cu, CUstream stream, const TextureSpec& spec) {
  auto texture = std::make_unique<CudaTexture>(cu, stream, spec);
  ABSL_RETURN_IF_ERROR(texture->Create());
  return texture;
}

}  // namespace farshore
