# What servers are made of, and their handlers.
farshore_library(farshore_services
  SOURCES scheduler/*.cc security/*.cc server/*.cc worker/*.cc
  EXCEPT scheduler/scheduler_process.cc server/http_server.cc server/server_process.cc
  PCH grpc
  DEPS farshore_internal_grpc farshore_rpc farshore_scheduler farshore_server_process farshore_worker OpenSSL::SSL)

farshore_library(farshore_server_process SOURCES server/server_process.cc PCH messages
  DEPS farshore_protocol)

# The status page is part of the program.
foreach(file status_page.html status_page.js patch.js)
  string(MAKE_C_IDENTIFIER ${file} variable)
  file(READ status/${file} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS status/${file})
endforeach()
configure_file(status/status_files.h.in ${PROJECT_BINARY_DIR}/generated/status_files.h @ONLY)

# The CLOUD protocol's parser links no gRPC, for its fuzzer.
set(cloud_parser cloud/commands.cc cloud/literal.cc)
farshore_library(farshore_cloud_parser SOURCES ${cloud_parser} PCH messages DEPS farshore_protocol)

# All that speaks HTTP is one group of the build, since httplib is one large header.
farshore_library(farshore_http
  SOURCES cloud/*.cc scheduler/scheduler_process.cc server/http_server.cc status/*.cc
  EXCEPT ${cloud_parser}
  PCH grpc
  DEPS farshore_client farshore_cloud_parser farshore_services prometheus-cpp::core)
target_include_directories(farshore_http SYSTEM PRIVATE ${HTTPLIB_INCLUDE_DIR})
target_compile_definitions(farshore_http PRIVATE CPPHTTPLIB_OPENSSL_SUPPORT
  CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND=200000 CPPHTTPLIB_LISTEN_BACKLOG=128)
target_compile_options(farshore_http PRIVATE ${light_optimisation})
