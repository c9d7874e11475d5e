# It links no gRPC, for the unit tests and the fuzzers.
farshore_library(farshore_jobfile SOURCES jobfile/*.cc jobfile/*/*.cc PCH messages
  DEPS farshore_tensor ${EXIF_LIBRARY} ${ZIP_LIBRARY} JPEG::JPEG PNG::PNG re2::re2 yaml-cpp::yaml-cpp)
target_compile_options(farshore_jobfile PRIVATE ${light_optimisation})

# Flags are parsed once, and optimising CLI11 would take longer than any other file.
farshore_program(farshore SOURCES main.cc flags/*.cc DEPS farshore_commands CLI11::CLI11)
target_compile_options(farshore PRIVATE -O0)

farshore_library(farshore_commands SOURCES commands/*.cc print/*.cc PCH grpc
  DEPS farshore_bench farshore_http farshore_jobfile absl::log_initialize)
target_compile_options(farshore_commands PRIVATE ${light_optimisation})
