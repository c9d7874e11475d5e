#ifndef FARSHORE_WORKER_PROCESS_CONFINE_GRANTS_H_
#define FARSHORE_WORKER_PROCESS_CONFINE_GRANTS_H_

// Which of a machine's files a worker's helpers need.

#include <filesystem>
#include <vector>

namespace farshore::confine {

// The system's programs and libraries, our own, the toolkit, the drivers, and
// what the environment says of where these are.
std::vector<std::filesystem::path> ToolkitPaths();

// What any helper may open for writing, and with `gpus` what a driver needs.
std::vector<std::filesystem::path> DevicePaths(bool gpus);

}  // namespace farshore::confine

#endif  // FARSHORE_WORKER_PROCESS_CONFINE_GRANTS_H_
