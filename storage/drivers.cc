#include "storage/drivers.h"

#include <dlfcn.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "common/os/file.h"

namespace farshore {

absl::StatusOr<const Drivers*> Drivers::Load() {
  const std::filesystem::path module =
      ExecutablePath().parent_path().parent_path() /
      "lib/libfarshore-drivers.so";
  void* library = dlopen(module.c_str(), RTLD_NOW);
  if (void* drivers = library ? dlsym(library, "farshore_drivers") : nullptr) {
    return static_cast<const Drivers*>(drivers);
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "PostgreSQL and S3 need a module that `./dev build` makes, and `./dev "
      "bundle --full` has: ",
      dlerror()));
}

}  // namespace farshore
