# fuzz_target(NAME DEP...) makes fuzz-NAME of NAME_fuzz.cc. In a build without libFuzzer
# it only gives that file a compile command, for clang-tidy.
function(fuzz_target name)
  if(NOT FARSHORE_SANITIZERS MATCHES fuzzer)
    add_library(fuzz-${name} OBJECT EXCLUDE_FROM_ALL ${name}_fuzz.cc)
    target_link_libraries(fuzz-${name} PRIVATE farshore_fuzz ${ARGN})
    return()
  endif()
  add_executable(fuzz-${name} ${name}_fuzz.cc)
  target_link_libraries(fuzz-${name} PRIVATE farshore_fuzz ${ARGN} -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz-${name})
  add_test(NAME fuzz.${name} COMMAND ${PROJECT_SOURCE_DIR}/tools/fuzz.sh
    $<TARGET_FILE:fuzz-${name}> ${PROJECT_BINARY_DIR}/runs/${name})
  set_tests_properties(fuzz.${name} PROPERTIES LABELS fuzz)
endfunction()

if(FARSHORE_SANITIZERS MATCHES fuzzer)
  add_custom_target(fuzzers)
  # Generated code is not what is fuzzed, and would take most of the build.
  foreach(library farshore_proto farshore_internal_proto pch_protobuf)
    target_compile_options(${library} PRIVATE -fno-sanitize=all -O0 -g0)
  endforeach()
endif()

farshore_library(farshore_fuzz SOURCES fuzz.cc DEPS farshore_protocol)
target_compile_definitions(farshore_fuzz PRIVATE FARSHORE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Ticket, without the rest of the worker.
farshore_library(farshore_ticket SOURCES ../../worker/session/exports.cc DEPS farshore_protocol)
set_target_properties(farshore_fuzz farshore_ticket PROPERTIES EXCLUDE_FROM_ALL ON)

fuzz_target(cloud farshore_cloud_parser)
fuzz_target(cubin farshore_compile)
fuzz_target(formats farshore_jobfile)
fuzz_target(job farshore_jobfile)
fuzz_target(manifest)
fuzz_target(npy farshore_jobfile)
fuzz_target(spirv farshore_compile)
fuzz_target(text farshore_address farshore_ticket)
