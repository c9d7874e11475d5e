#ifndef FARSHORE_WORKER_PROCESS_CONFINE_GRANTS_H_
#define FARSHORE_WORKER_PROCESS_CONFINE_GRANTS_H_

// Which of a machine's files a worker's helpers need.

#include <filesystem>
#include <vector>

namespace farshore::confine {

// The system's programs and libraries, Farshore's own, the CUDA toolkit and the
// drivers, including the locations that environment variables name.
std::vector<std::filesystem::path> ToolkitPaths();

// The device files that any helper may write. `gpus` adds those of GPU drivers.
std::vector<std::filesystem::path> DevicePaths(bool gpus);

}  // namespace farshore::confine

#endif  // FARSHORE_WORKER_PROCESS_CONFINE_GRANTS_H_
