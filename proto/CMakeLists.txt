# Messages and gRPC stubs are separate libraries, so that executors and compilers
# link no gRPC.
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_target(generated_sources)

farshore_pch(protobuf HEADERS ${protobuf_headers} DEPS protobuf::libprotobuf)
farshore_pch(messages HEADERS ${message_headers} DEPS protobuf::libprotobuf)
farshore_pch(grpc HEADERS ${grpc_headers} DEPS gRPC::grpc++)

# Every generated file has statics of these names, which would collide in a unity build.
set(rename_statics "#define PASTE(a, b) a##b\n#define JOIN(a, b) PASTE(a, b)\n")
foreach(name _static_init2_ file_message_globals file_reflection_data schemas)
  string(APPEND rename_statics "#define ${name} JOIN(${name}, UNITY_ID)\n")
endforeach()

# farshore_proto_library(NAME [GRPC] PROTOS file... DEPS target...)
function(farshore_proto_library name)
  cmake_parse_arguments(arg GRPC "" "PROTOS;DEPS" ${ARGN})
  if(arg_GRPC)
    set(suffix grpc.pb)
    set(flags --grpc_out=${generated}
      --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  else()
    set(suffix pb)
    set(flags --cpp_out=${generated})
  endif()
  foreach(proto IN LISTS arg_PROTOS)
    set(outputs ${generated}/${proto}.${suffix}.cc ${generated}/${proto}.${suffix}.h)
    add_custom_command(OUTPUT ${outputs} DEPENDS ${proto}.proto
      COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} ${flags} ${proto}.proto)
    list(APPEND sources ${outputs})
  endforeach()
  add_custom_target(${name}_sources DEPENDS ${sources})
  add_dependencies(generated_sources ${name}_sources)
  add_library(${name} STATIC ${sources})
  add_dependencies(${name} ${name}_sources)
  target_include_directories(${name} SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
  target_link_libraries(${name} PUBLIC ${arg_DEPS})
  target_compile_options(${name} PRIVATE -w)
  if(arg_GRPC)
    target_compile_options(${name} PRIVATE ${light_optimisation})
    target_precompile_headers(${name} REUSE_FROM pch_grpc)
  else()
    target_precompile_headers(${name} REUSE_FROM pch_protobuf)
    set_target_properties(${name} PROPERTIES
      UNITY_BUILD_UNIQUE_ID UNITY_ID UNITY_BUILD_CODE_BEFORE_INCLUDE "${rename_statics}")
  endif()
endfunction()

set(services
  farshore/v1/blob_service farshore/v1/checkpoint_service farshore/v1/cluster_service
  farshore/v1/device_service farshore/v1/job_service farshore/v1/trace_service)
set(standard_services
  grpc/health/v1/health grpc/reflection/v1/reflection grpc/reflection/v1alpha/reflection)

farshore_proto_library(farshore_proto
  PROTOS
    farshore/v1/batch farshore/v1/device farshore/v1/kernel farshore/v1/model farshore/v1/ops
    farshore/v1/owner farshore/v1/task farshore/v1/tensor farshore/v1/texture farshore/v1/torch
    ${services}
  DEPS protobuf::libprotobuf)
farshore_proto_library(farshore_internal_proto
  PROTOS
    farshore/internal/v1/access farshore/internal/v1/cluster farshore/internal/v1/compiler
    farshore/internal/v1/executor farshore/internal/v1/lowered farshore/internal/v1/overview
    farshore/internal/v1/reports farshore/internal/v1/stored farshore/internal/v1/tensorflow
  DEPS farshore_proto)
# Batches pass through only two of those.
if(light_optimisation)
  target_compile_options(farshore_internal_proto PRIVATE ${light_optimisation})
  set_source_files_properties(
    ${generated}/farshore/internal/v1/executor.pb.cc ${generated}/farshore/internal/v1/lowered.pb.cc
    PROPERTIES COMPILE_OPTIONS -O2)
endif()
# Apart, since a program that links the client may have its own copies of them.
farshore_proto_library(farshore_standard_proto PROTOS ${standard_services} DEPS protobuf::libprotobuf)
farshore_proto_library(farshore_grpc GRPC PROTOS ${services}
  DEPS farshore_proto gRPC::grpc++)
farshore_proto_library(farshore_internal_grpc GRPC
  PROTOS farshore/internal/v1/cluster ${standard_services}
  DEPS farshore_grpc farshore_internal_proto farshore_standard_proto)
