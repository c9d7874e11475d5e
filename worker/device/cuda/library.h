#ifndef FARSHORE_WORKER_DEVICE_CUDA_LIBRARY_H_
#define FARSHORE_WORKER_DEVICE_CUDA_LIBRARY_H_

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace farshore {

// Loads one of the CUDA toolkit's libraries, and never unloads it.
inline absl::StatusOr<void*> LoadCudaLibrary(const char* name) {
  const char* home = std::getenv("CUDA_HOME");
  const std::filesystem::path in_toolkit =
      std::filesystem::path(home ? home : "/usr/local/cuda") / "lib64" / name;
  void* library = dlopen(name, RTLD_NOW);
  if (!library) library = dlopen(in_toolkit.c_str(), RTLD_NOW);
  if (library) return library;
  return absl::NotFoundError(absl::StrCat(
      name, " is not on the library path, nor at ", in_toolkit.native(),
      "; install the CUDA 13 toolkit, or set CUDA_HOME"));
}

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_CUDA_LIBRARY_H_
