#ifndef FARSHORE_WORKER_EXECUTOR_BOUND_TEXTURES_H_
#define FARSHORE_WORKER_EXECUTOR_BOUND_TEXTURES_H_

#include <memory>
#include <vector>

#include "worker/executor/objects.h"

namespace farshore {

// The device images into which a launch's textures are copied. The latest
// launch's images are kept, since the next launch probably needs the same.
class BoundTextures {
 public:
  BoundTextures(Device& device, Timeline& timeline, const Objects& objects)
      : device_(device), timeline_(timeline), objects_(objects) {}

  // Queues the copies into the images, and binds those as `launch`'s arguments.
  absl::Status Load(const v1::ProgramExec& op, Launch& launch);
  // Call after the launch. Queues the copies from writable images to buffers.
  absl::Status Store();
  // Frees all images but the first `count`.
  void Keep(size_t count);

 private:
  struct Bound {
    TextureSpec spec;
    std::unique_ptr<Texture> image;
    Range texels;
  };

  Device& device_;
  Timeline& timeline_;
  const Objects& objects_;
  std::vector<Bound> bound_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_EXECUTOR_BOUND_TEXTURES_H_
