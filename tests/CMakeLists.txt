# Address, without the gRPC that the rest of its library links.
farshore_library(farshore_address SOURCES ../rpc/address.cc PCH messages DEPS farshore_protocol)

add_subdirectory(fuzz)

find_package(GTest CONFIG REQUIRED)

# Tests spend their time waiting for servers, and optimising them would double the
# build.
add_compile_options(-O0)

farshore_pch(tests HEADERS ${message_headers} gmock/gmock.h DEPS GTest::gmock protobuf::libprotobuf)
farshore_pch(rpc_tests HEADERS ${grpc_headers} gmock/gmock.h DEPS GTest::gmock gRPC::grpc++)

farshore_library(farshore_testing SOURCES support/testing.cc PCH tests
  DEPS farshore_protocol GTest::gmock absl::log_initialize)
target_compile_definitions(farshore_testing PUBLIC FARSHORE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# For tests that talk to servers. It has their main function.
farshore_library(farshore_rpc_testing SOURCES support/raw_session.cc support/rpc_main.cc
  PCH rpc_tests
  DEPS farshore_testing farshore_bench farshore_jobfile)

set(must_select --gtest_fail_if_no_test_selected)
# ./dev gives ctest 4 slots for each core. A test takes as many as it keeps a core busy.
set(busy PROCESSORS 4)
set(half_busy PROCESSORS 2)
# Whole suites start first, so that single tests fill the end of a run.
set(early COST 100)

# The limits only end a test that hangs, and a sanitizer makes each test much slower.
function(triple_timeouts)
  get_property(tests DIRECTORY PROPERTY TESTS)
  foreach(test IN LISTS tests)
    get_test_property(${test} TIMEOUT seconds)
    math(EXPR seconds "3 * ${seconds}")
    set_tests_properties(${test} PROPERTIES TIMEOUT ${seconds})
  endforeach()
endfunction()
if(FARSHORE_SANITIZERS)
  cmake_language(DEFER CALL triple_timeouts)
endif()

# `./dev test PATTERN` builds for-SUITE, where SUITE is the first part of a test's name.
function(suite_needs suite)
  add_custom_target(for-${suite} DEPENDS ${ARGN})
endfunction()

# gtest_suite(FOLDER [EXCEPT regex] [PROPERTIES property value...]) adds each test of
# farshore-FOLDER-tests as FOLDER.FILE.NAME. It reads the sources, so that a pattern can
# choose among the tests before they are built.
function(gtest_suite folder)
  cmake_parse_arguments(arg "" EXCEPT PROPERTIES ${ARGN})
  file(GLOB files CONFIGURE_DEPENDS ${folder}/*_test.cc)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(declaration "\nTEST(_[FP])?\\([ \n]*([A-Za-z0-9]+),[ \n]*([A-Za-z0-9]+)")
  foreach(file IN LISTS files)
    string(REGEX REPLACE ".*/(.*)_test.cc" "\\1" stem ${file})
    file(READ ${file} text)
    string(REGEX MATCHALL "${declaration}" tests "${text}")
    foreach(test IN LISTS tests)
      string(REGEX REPLACE "${declaration}" "\\2.\\3" filter "${test}")
      string(REGEX REPLACE ".*\\." "${folder}.${stem}." name ${filter})
      if(NOT arg_EXCEPT OR NOT filter MATCHES "${arg_EXCEPT}")
        add_test(NAME ${name} COMMAND farshore-${folder}-tests ${must_select}
          --gtest_filter=${filter}:*/${filter}/*-Long/*)
        set_tests_properties(${name} PROPERTIES TIMEOUT 300 ${arg_PROPERTIES})
      endif()
    endforeach()
  endforeach()
endfunction()

# device_test(NAME FILTER [PROPERTY VALUE]...)
function(device_test name filter)
  add_test(NAME ${name} COMMAND farshore-device-tests --gtest_filter=${filter} ${must_select})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1800 ${busy} ${early} ${ARGN})
endfunction()

add_executable(farshore-probe support/probe.cc)
# A sanitizer's runtime needs what confinement denies.
target_compile_options(farshore-probe PRIVATE -fno-sanitize=all)
target_link_options(farshore-probe PRIVATE -fno-sanitize=all)

# These also run under TSan, which cannot see gRPC's own locking: they must not link it.
farshore_program(farshore-unit-tests SOURCES support/unit_main.cc unit/*.cc PCH tests
  DEPS
    farshore_address farshore_address_space farshore_compile farshore_jobfile farshore_scheduler
    farshore_testing farshore_worker)
add_dependencies(farshore-unit-tests
  farshore-compiler farshore-confine farshore-executor farshore-probe farshore-tensorflow)
# An executor's report may come too late to change a test's result.
gtest_suite(unit PROPERTIES ${half_busy} FAIL_REGULAR_EXPRESSION ThreadSanitizer)
suite_needs(unit farshore-unit-tests)

add_subdirectory(tsan)
if(FARSHORE_SANITIZERS MATCHES thread)
  return()
endif()

farshore_program(farshore-cluster-tests SOURCES cluster/*.cc support/stores.cc PCH rpc_tests
  DEPS farshore_rpc_testing farshore_services)
# Every descriptor, and not only those that the tests name.
target_sources(farshore-cluster-tests PRIVATE
  $<TARGET_OBJECTS:farshore_proto> $<TARGET_OBJECTS:farshore_internal_proto>)
gtest_suite(cluster EXCEPT "^(Capped|Isolated|Stores)" PROPERTIES ${half_busy})
suite_needs(cluster farshore-cluster-tests programs farshore-baseline farshore-example)

# cluster_test(NAME FILTER [PROPERTY VALUE]...)
function(cluster_test name filter)
  add_test(NAME cluster.${name} COMMAND farshore-cluster-tests --gtest_filter=${filter} ${must_select})
  set_tests_properties(cluster.${name} PROPERTIES TIMEOUT 900 ${early} ${ARGN})
endfunction()

# Together, since they share their servers.
cluster_test(stores Stores*-StoresFrozen.*:StoresBucketOutage.* ${half_busy})
cluster_test(stores.bucket_outage StoresBucketOutage.*)
cluster_test(stores.frozen StoresFrozen.*)
cluster_test(chaos.long Long/* TIMEOUT 3600 ${busy} LABELS "long\;memory")
cluster_test(refusals.capped Capped.* ${busy} LABELS memory)
# Every row at its full size. A row fails if it reads back a wrong value.
add_test(NAME cluster.bench.long COMMAND farshore bench)
set_tests_properties(cluster.bench.long PROPERTIES TIMEOUT 1800 ${busy} LABELS "long;memory")
if(TARGET farshore-drivers)
  add_dependencies(for-cluster farshore-drivers)
endif()
# In namespaces of their own, whose networks and mounts go with them.
add_test(NAME cluster.isolated COMMAND unshare --map-root-user --net --mount
  $<TARGET_FILE:farshore-cluster-tests> --gtest_filter=Isolated.* ${must_select})
set_tests_properties(cluster.isolated PROPERTIES TIMEOUT 300 ${half_busy} LABELS system)

farshore_program(farshore-device-tests SOURCES conformance/*.cc PCH rpc_tests
  DEPS farshore_compile farshore_rpc_testing)
foreach(suite conformance soak)
  suite_needs(${suite} farshore-device-tests programs farshore-example)
endforeach()
device_test(conformance.lavapipe Cpu/* ENVIRONMENT FARSHORE_POLL=0)
device_test(conformance.lavapipe.polling Cpu/* LABELS long ENVIRONMENT FARSHORE_POLL=1)
device_test(conformance.lavapipe.event_engine Cpu/* LABELS long
  ENVIRONMENT GRPC_EXPERIMENTS=event_engine_client,event_engine_listener)
# The contract differs for these: no direct path, tickets that last, and faults that are survived.
device_test(conformance.lavapipe.recoverable Cpu/*-*ByBothPaths*:*ForOneImport*:*EndsOnlyItsSession*
  LABELS long ENVIRONMENT FARSHORE_TEST_RECOVERABLE=1)
device_test(conformance.lavapipe.confined Cpu/* LABELS long ENVIRONMENT FARSHORE_TEST_CONFINED=1)
# Such workers have no direct path.
add_test(NAME conformance.lavapipe.behind_firewall COMMAND unshare --map-root-user --net
  $<TARGET_FILE:farshore-device-tests> --gtest_filter=Cpu/*-*ByBothPaths* ${must_select})
set_tests_properties(conformance.lavapipe.behind_firewall PROPERTIES TIMEOUT 1800 ${busy} LABELS "system;long"
  ENVIRONMENT FARSHORE_TEST_CLUSTER=${CMAKE_CURRENT_SOURCE_DIR}/conformance/behind_firewall.sh)
device_test(conformance.gpu Gpu/Conformance.* LABELS gpu)
device_test(conformance.gpu.confined Gpu/Conformance.* LABELS gpu ENVIRONMENT FARSHORE_TEST_CONFINED=1)
device_test(conformance.gpu.oldest Gpu/Conformance.*/cuda LABELS gpu ENVIRONMENT
  "FARSHORE_CUDA_TOOLKIT=12\;FARSHORE_CUDA_DISABLE=virtual_memory,stream_writes,parameter_info")
device_test(soak.short Short/* LABELS memory)
device_test(soak.long Long/* LABELS "long\;memory")
device_test(soak.gpu Gpu/Soak.* LABELS gpu)

# python_test(NAME FOLDER [LABEL label] [SLOTS count] ARGS argument...)
# ./dev puts pytest, the tools and the Python client on the paths.
function(python_test name folder)
  cmake_parse_arguments(arg "" "LABEL;SLOTS" ARGS ${ARGN})
  if(NOT arg_SLOTS)
    set(arg_SLOTS 4)
  endif()
  add_test(NAME ${name} COMMAND pytest -q -p no:cacheprovider ${arg_ARGS}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/${folder})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1200 LABELS "${arg_LABEL}" PROCESSORS ${arg_SLOTS}
    ${early}
    ENVIRONMENT FARSHORE_BUILD=${PROJECT_BINARY_DIR}
    ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endfunction()

python_test(deploy.monitoring tests/deploy LABEL system ARGS test_monitoring.py)
python_test(deploy.status_page tests/deploy LABEL system ARGS test_status_page.py)
python_test(deploy.debian_lavapipe tests/deploy LABEL system ARGS test_debian_lavapipe.py)
farshore_program(farshore-scenario-driver SOURCES clients/driver.cc PCH rpc_tests
  DEPS Farshore::client GTest::gmock)
farshore_program(farshore-slow-link SOURCES support/slow_link.cc PCH rpc_tests
  DEPS farshore_bench GTest::gmock)
suite_needs(clients programs farshore-scenario-driver farshore-slow-link)
foreach(suite go promises python typescript)
  suite_needs(${suite} programs farshore-slow-link)
endforeach()
# These use a bundle or an installation.
foreach(suite deploy docs install)
  suite_needs(${suite} for-cluster for-conformance)
endforeach()
suite_needs(tools)

python_test(clients.scenarios tests/clients SLOTS 1 ARGS test_scenarios.py)
python_test(clients.round_trips tests/clients SLOTS 2 ARGS test_round_trips.py)
python_test(clients.parking tests/clients SLOTS 2 ARGS test_parking.py)
python_test(clients.termination tests/clients SLOTS 2 ARGS test_termination.py)
python_test(clients.proxies tests/clients LABEL system SLOTS 2 ARGS test_proxies.py)
python_test(clients.slow_links tests/clients SLOTS 1 ARGS -k "not slowest" test_slow_links.py)
python_test(clients.slow_links.long tests/clients LABEL long SLOTS 1 ARGS -k slowest test_slow_links.py)
python_test(tools.layout tests/tools SLOTS 1 ARGS test_layout.py)
python_test(docs tests/docs ARGS test_docs.py)
python_test(go.example tests/go ARGS test_example.py)
python_test(promises.contract tests/promises ARGS test_contract.py)
python_test(promises.releases tests/promises ARGS test_releases.py)

# The first runs none of our programs. A bundle has no sanitizer's runtime, and a
# sanitized library links only into a sanitized program.
if(NOT FARSHORE_SANITIZERS)
  python_test(deploy.manifests tests/deploy ARGS test_manifests.py)
  # Together, since they share one bundle.
  python_test(deploy.image tests/deploy LABEL system SLOTS 4 ARGS test_bundle.py test_one_box.py test_rollout.py)
  # It downloads PyTorch for CUDA.
  python_test(deploy.torch_image tests/deploy LABEL system ARGS test_torch_image.py)
  set_property(TEST deploy.torch_image APPEND PROPERTY LABELS long)
  python_test(install tests/install ARGS -k "not fetch_content" test_install.py)
  # It compiles the client library anew.
  python_test(install.fetch_content tests/install LABEL long ARGS -k fetch_content test_install.py)
endif()

foreach(suite
    arguments arrays cloud faults forks job_folders job_formats jobs kernel_tools kernels models networks package parking saving
    security shaders
    tensor_indexing tensor_math tensor_methods tensor_operators tensor_products tensor_shapes tensors textures
    tinygrad)
  # These mostly wait, and three of them can tell grpcio's public interface from the fast way.
  set(slots 1)
  set(label "")
  if(NOT suite MATCHES "faults|forks|networks|parking|security")
    set(slots 4)
  endif()
  if(NOT suite MATCHES "faults|forks|security")
    set(label long)
  endif()
  set(tests SLOTS ${slots} ARGS -m "not long and not gpu" tests/test_${suite}.py)
  python_test(python.${suite} client/python ${tests})
  python_test(python.public.${suite} client/python LABEL "${label}" ${tests})
  set_property(TEST python.public.${suite} APPEND PROPERTY ENVIRONMENT FARSHORE_GRPC=public)
endforeach()
foreach(suite torch torch_kernels torch_scripts)
  python_test(python.${suite} client/python ARGS -m "not long" tests/test_${suite}.py)
endforeach()
# Triton is installed only where there is a GPU.
set(long_tests LABEL long ARGS -m long --ignore tests/test_triton.py)
python_test(python.long.tensors client/python ${long_tests} -k test_tensor_)
python_test(python.long.others client/python ${long_tests} -k "not test_tensor_")

# ./dev puts Node on the path, and builds the TypeScript client.
foreach(suite client tfjs)
  add_test(NAME typescript.${suite} COMMAND npm run --silent test:${suite}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/client/typescript)
  set_tests_properties(typescript.${suite} PROPERTIES TIMEOUT 1200 ${busy} ${early}
    ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()
set_tests_properties(typescript.client PROPERTIES ${half_busy})
