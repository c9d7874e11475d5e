#include "worker/tensorflow/process/c_api.h"

#include <dlfcn.h>

#include "absl/strings/str_cat.h"

namespace farshore::model::tf {

absl::StatusOr<Api> Api::Load(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
  if (!library) return absl::NotFoundError(dlerror());
  Api api{};
  const char* missing = nullptr;
  const auto bind = [&]<typename Function>(Function& to, const char* name) {
    to = reinterpret_cast<Function>(dlsym(library, name));
    if (!to) missing = name;
  };
#define FARSHORE_BIND(result, name, ...) bind(api.name, #name);
  FARSHORE_TENSORFLOW_FUNCTIONS(FARSHORE_BIND)
#undef FARSHORE_BIND
  if (missing)
    return absl::NotFoundError(absl::StrCat(path, " lacks ", missing));
  return api;
}

}  // namespace farshore::model::tf
