# Messages and gRPC stubs are separate libraries, so that executors and compilers
# link no gRPC.
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_target(generated_sources)

farshore_pch(protobuf HEADERS ${protobuf_headers} DEPS protobuf::libprotobuf)
farshore_pch(messages HEADERS ${message_headers} DEPS protobuf::libprotobuf)
farshore_pch(grpc HEADERS ${grpc_headers} DEPS gRPC::grpc++)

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
  # Generated messages share private names, so only stubs can be compiled together.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${arg_GRPC})
  if(arg_GRPC)
    target_compile_options(${name} PRIVATE ${light_optimisation})
    target_precompile_headers(${name} REUSE_FROM pch_grpc)
  else()
    target_precompile_headers(${name} REUSE_FROM pch_protobuf)
  endif()
endfunction()

set(services
  farshore/v1/blob_service farshore/v1/checkpoint_service farshore/v1/cluster_service
  farshore/v1/device_service farshore/v1/job_service farshore/v1/trace_service)
set(server_services
  farshore/internal/v1/cluster grpc/health/v1/health grpc/reflection/v1/reflection
  grpc/reflection/v1alpha/reflection)

farshore_proto_library(farshore_proto
  PROTOS
    farshore/v1/batch farshore/v1/device farshore/v1/kernel farshore/v1/model farshore/v1/ops
    farshore/v1/task farshore/v1/tensor farshore/v1/texture ${services}
  DEPS protobuf::libprotobuf)
farshore_proto_library(farshore_internal_proto
  PROTOS
    farshore/internal/v1/access farshore/internal/v1/compiler farshore/internal/v1/executor
    farshore/internal/v1/lowered farshore/internal/v1/overview
    farshore/internal/v1/reports farshore/internal/v1/stored farshore/internal/v1/tensorflow
    ${server_services}
  DEPS farshore_proto)
# No batch passes through these.
foreach(proto access cluster compiler overview reports stored tensorflow)
  set_source_files_properties(${generated}/farshore/internal/v1/${proto}.pb.cc
    PROPERTIES COMPILE_OPTIONS "${light_optimisation}")
endforeach()
farshore_proto_library(farshore_grpc GRPC PROTOS ${services}
  DEPS farshore_proto gRPC::grpc++)
farshore_proto_library(farshore_internal_grpc GRPC PROTOS ${server_services}
  DEPS farshore_internal_proto farshore_grpc)
