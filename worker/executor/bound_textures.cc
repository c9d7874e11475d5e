#include "worker/executor/bound_textures.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "protocol/errors.h"

namespace farshore {

absl::Status BoundTextures::Load(const v1::ProgramExec& op, Launch& launch) {
  size_t count = 0;
  uint64_t bytes = 0;
  for (int i = 0; i < op.args_size(); ++i) {
    if (!op.args(i).has_texture()) continue;
    const v1::TextureArg& arg = op.args(i).texture();
    const v1::Texture& texture = arg.texture();
    const TextureSpec spec{*TextureFormat::Parse(texture.format()),
                           texture.width(), texture.height(), arg.writable(),
                           arg.linear()};
    ABSL_RETURN_IF_ERROR(objects_.CheckRoomFor(bytes += spec.bytes()));
    if (count == bound_.size()) bound_.emplace_back();
    Bound& bound = bound_[count++];
    if (!bound.image || bound.spec != spec) {
      timeline_.Retire(std::move(bound.image), bound.spec.bytes());
      bound.spec = spec;
      absl::StatusOr<std::unique_ptr<Texture>> image =
          device_.CreateTexture(spec);
      ABSL_RETURN_IF_ERROR(
          InContext(absl::StrCat("argument ", i, ", of ", texture.format()),
                    image.status()));
      bound.image = *std::move(image);
    }
    ABSL_ASSIGN_OR_RETURN(
        bound.texels,
        objects_.ToRange(texture.buffer(), texture.offset(), spec.bytes()));
    ABSL_RETURN_IF_ERROR(bound.image->Load(bound.texels));
    launch.args[i] = bound.image->argument();
  }
  Keep(count);
  return absl::OkStatus();
}

absl::Status BoundTextures::Store() {
  for (const Bound& bound : bound_) {
    if (!bound.spec.writable) continue;
    ABSL_RETURN_IF_ERROR(bound.image->Store(bound.texels));
  }
  return absl::OkStatus();
}

void BoundTextures::Keep(size_t count) {
  for (; bound_.size() > count; bound_.pop_back()) {
    timeline_.Retire(std::move(bound_.back().image),
                     bound_.back().spec.bytes());
  }
}

}  // namespace farshore
