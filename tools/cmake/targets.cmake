# How Farshore's libraries and programs are declared. Parsing and instantiating the
# headers of Abseil, protobuf and gRPC takes most of a compilation, so they are
# precompiled, and a unity build compiles a folder's files in groups.

# farshore_pch(NAME HEADERS header... DEPS target...) precompiles headers for the targets
# that say `PCH NAME`. Those need the same optimisation: some, or none.
function(farshore_pch name)
  cmake_parse_arguments(arg "" "" "HEADERS;DEPS" ${ARGN})
  set(source ${CMAKE_CURRENT_BINARY_DIR}/pch_${name}.cc)
  file(CONFIGURE OUTPUT ${source} CONTENT "")
  add_library(pch_${name} OBJECT EXCLUDE_FROM_ALL ${source})
  list(TRANSFORM arg_HEADERS REPLACE ".+" "<\\0>")
  target_precompile_headers(pch_${name} PRIVATE ${arg_HEADERS})
  target_include_directories(pch_${name} SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
  target_link_libraries(pch_${name} PRIVATE ${arg_DEPS})
  set_target_properties(pch_${name} PROPERTIES UNITY_BUILD OFF)
  add_dependencies(pch_${name} generated_sources)
endfunction()

# farshore_sources(TARGET SOURCES glob... [EXCEPT file...] [PCH name] DEPS target...)
function(farshore_sources target)
  cmake_parse_arguments(arg "" PCH "SOURCES;EXCEPT;DEPS" ${ARGN})
  file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${arg_SOURCES})
  list(REMOVE_ITEM sources ${arg_EXCEPT} "")
  target_sources(${target} PRIVATE ${sources})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_link_libraries(${target} PUBLIC ${arg_DEPS})
  add_dependencies(${target} generated_sources)
  if(arg_PCH)
    target_precompile_headers(${target} REUSE_FROM pch_${arg_PCH})
  endif()
endfunction()

function(farshore_library name)
  add_library(${name} STATIC)
  farshore_sources(${name} ${ARGN})
endfunction()

function(farshore_program name)
  add_executable(${name})
  farshore_sources(${name} ${ARGN})
endfunction()

# For code that is large and seldom runs. On x86, GCC takes a header that was precompiled
# at -O2 only with two more flags.
set(light_optimisation -O1)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(APPEND light_optimisation -munroll-only-small-loops -mvzeroupper)
endif()
if(FARSHORE_SANITIZERS)
  set(light_optimisation "")
endif()

set(protobuf_headers
  algorithm array atomic deque filesystem functional list map memory optional span string thread
  variant vector
  absl/cleanup/cleanup.h absl/container/flat_hash_set.h absl/log/absl_log.h
  absl/status/status_macros.h absl/status/statusor.h absl/strings/str_format.h
  absl/strings/str_join.h absl/strings/str_replace.h absl/strings/str_split.h
  absl/synchronization/mutex.h
  google/protobuf/generated_message_tctable_impl.h google/protobuf/map_field.h
  google/protobuf/message.h google/protobuf/wire_format.h)
set(message_headers ${protobuf_headers}
  farshore/internal/v1/cluster.pb.h farshore/internal/v1/executor.pb.h
  farshore/internal/v1/overview.pb.h farshore/internal/v1/reports.pb.h
  farshore/internal/v1/stored.pb.h farshore/v1/blob_service.pb.h)
set(grpc_headers ${message_headers} grpcpp/grpcpp.h farshore/v1/device_service.grpc.pb.h)
