farshore_library(farshore_bench SOURCES *.cc PCH grpc
  DEPS farshore_client farshore_scheduler farshore_server_process farshore_worker absl::random_random)

farshore_program(farshore-baseline SOURCES in_process/*.cc PCH messages
  DEPS farshore_compile farshore_device)
