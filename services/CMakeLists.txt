farshore_library(farshore_key_pair SOURCES security/key_pair.cc DEPS farshore_rpc OpenSSL::SSL)

farshore_library(farshore_services
  SOURCES
    batch_stream.cc event_loop.cc rpc_server.cc standard_services.cc
    scheduler/blob_service.cc scheduler/device_relay.cc scheduler/forwarder.cc
    scheduler/scheduler_server.cc scheduler/scheduler_service.cc scheduler/standby.cc
    scheduler/stream_relay.cc scheduler/worker_connection.cc
    security/access_file.cc security/certificates.cc security/gate.cc
    worker/device_service.cc worker/membership.cc worker/remote_cluster.cc
    worker/worker_server.cc worker/worker_service.cc
  DEPS farshore_key_pair farshore_internal_grpc farshore_scheduler farshore_worker)

farshore_library(farshore_http SOURCES http_server.cc DEPS farshore_key_pair)
target_include_directories(farshore_http SYSTEM PUBLIC ${HTTPLIB_INCLUDE_DIR})
target_compile_definitions(farshore_http PUBLIC CPPHTTPLIB_OPENSSL_SUPPORT
  CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND=200000 CPPHTTPLIB_LISTEN_BACKLOG=128)

# The status page is part of the program.
foreach(kind html js)
  file(READ scheduler/status_page.${kind} status_page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS scheduler/status_page.${kind})
endforeach()
configure_file(scheduler/status_files.h.in ${PROJECT_BINARY_DIR}/generated/status_files.h @ONLY)
farshore_library(farshore_status SOURCES scheduler/metrics.cc scheduler/status_server.cc
  DEPS farshore_http farshore_services)
