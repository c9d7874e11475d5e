# Address, without the gRPC that the rest of its library links.
farshore_library(farshore_address SOURCES ../services/address.cc DEPS farshore_common)

add_subdirectory(fuzz)

find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# Tests spend their time waiting for servers, and optimising them would double the
# build.
add_compile_options(-O0)

farshore_library(farshore_testing SOURCES support/testing.cc
  DEPS farshore_common GTest::gmock absl::log_initialize)
# For tests that talk to servers. It has their main function.
farshore_library(farshore_rpc_testing
  SOURCES support/raw_session.cc support/rpc_main.cc
  DEPS farshore_testing farshore_bench farshore_job)

# farshore_tests(NAME SOURCES file... DEPS target...)
function(farshore_tests name)
  cmake_parse_arguments(arg "" "" "SOURCES;DEPS" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE farshore_testing ${arg_DEPS})
endfunction()

set(must_select --gtest_fail_if_no_test_selected)

# device_test(NAME FILTER [PROPERTY VALUE]...)
function(device_test name filter)
  add_test(NAME ${name} COMMAND farshore-device-tests --gtest_filter=${filter} ${must_select})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1800 ${ARGN})
endfunction()

add_executable(farshore-probe support/probe.cc)
# A sanitizer's runtime needs what confinement denies.
target_compile_options(farshore-probe PRIVATE -fno-sanitize=all)
target_link_options(farshore-probe PRIVATE -fno-sanitize=all)

# These also run under TSan, which cannot see gRPC's own locking: they must not link it.
farshore_tests(farshore-unit-tests
  SOURCES
    support/unit_main.cc
    unit/addresses_test.cc unit/signature_test.cc
    unit/array_files_test.cc unit/batch_checker_test.cc unit/blob_ledger_test.cc
    unit/common_test.cc unit/confinement_test.cc
    unit/comparison_test.cc unit/compile_test.cc unit/job_test.cc unit/worker_test.cc
    unit/catalog_test.cc unit/graph_audit_test.cc unit/limits_test.cc unit/lowering_test.cc
    unit/inventory_test.cc unit/log_migration_test.cc
    unit/scheduler_test.cc unit/simulated_cluster.cc
    unit/simulation_test.cc unit/storage_test.cc unit/task_queue_test.cc
  DEPS
    farshore_address farshore_address_space farshore_compile farshore_job farshore_scheduler
    farshore_worker)
target_compile_definitions(farshore-unit-tests PRIVATE FARSHORE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(farshore-unit-tests
  farshore-compiler farshore-confine farshore-executor farshore-probe farshore-tensorflow)
# An executor's report may come too late to change a test's result.
gtest_discover_tests(farshore-unit-tests DISCOVERY_MODE PRE_TEST
  PROPERTIES TIMEOUT 300 FAIL_REGULAR_EXPRESSION ThreadSanitizer)

add_subdirectory(tsan)
if(FARSHORE_SANITIZERS MATCHES thread)
  return()
endif()

farshore_tests(farshore-cluster-tests
  SOURCES
    cluster/chaos_test.cc cluster/command_line_test.cc cluster/contract_test.cc
    cluster/drain_test.cc cluster/durability_test.cc cluster/isolated_test.cc
    cluster/job_commands_test.cc cluster/jobs_test.cc cluster/models_test.cc
    cluster/network_test.cc cluster/processes_test.cc cluster/recovery_test.cc
    cluster/refusals_test.cc cluster/stores_test.cc support/stores.cc
    cluster/cpp_client_test.cc
    cluster/exclusive_test.cc cluster/stopping_test.cc
    cluster/every_call_test.cc cluster/security_test.cc cluster/tenants_test.cc
    # Every descriptor, and not only those that the tests name.
    $<TARGET_OBJECTS:farshore_proto> $<TARGET_OBJECTS:farshore_internal_proto>
  DEPS farshore_rpc_testing farshore_services)
target_compile_definitions(farshore-cluster-tests PRIVATE FARSHORE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
gtest_discover_tests(farshore-cluster-tests DISCOVERY_MODE PRE_TEST
  TEST_FILTER -Long/*:Capped.*:Isolated.*:Stores* PROPERTIES TIMEOUT 300)
add_test(NAME stores COMMAND farshore-cluster-tests --gtest_filter=Stores* ${must_select})
set_tests_properties(stores PROPERTIES TIMEOUT 900)
add_test(NAME chaos.long COMMAND farshore-cluster-tests --gtest_filter=Long/* ${must_select})
set_tests_properties(chaos.long PROPERTIES TIMEOUT 3600 LABELS "long\;memory")
add_test(NAME refusals COMMAND farshore-cluster-tests --gtest_filter=Capped.* ${must_select})
set_tests_properties(refusals PROPERTIES TIMEOUT 300 LABELS memory)
# In namespaces of their own, whose networks and mounts go with them.
add_test(NAME isolated COMMAND unshare --map-root-user --net --mount
  $<TARGET_FILE:farshore-cluster-tests> --gtest_filter=Isolated.* ${must_select})
set_tests_properties(isolated PROPERTIES TIMEOUT 300 LABELS system)

farshore_tests(farshore-device-tests
  SOURCES
    conformance/addresses_test.cc conformance/arguments_test.cc
    conformance/buffers_test.cc conformance/checkpoints_test.cc conformance/conformance.cc
    conformance/examples_test.cc
    conformance/graphs_test.cc conformance/isolation_test.cc conformance/order_test.cc
    conformance/programs_test.cc conformance/soak_test.cc conformance/tasks_test.cc
    conformance/tensors_test.cc
  DEPS farshore_compile farshore_rpc_testing)
device_test(conformance.lavapipe Cpu/* ENVIRONMENT FARSHORE_POLL=0)
device_test(conformance.lavapipe.polling Cpu/* LABELS long ENVIRONMENT FARSHORE_POLL=1)
device_test(conformance.lavapipe.event_engine Cpu/* LABELS long
  ENVIRONMENT GRPC_EXPERIMENTS=event_engine_client,event_engine_listener)
# The contract differs for these: no direct path, tickets that last, and faults that are survived.
device_test(conformance.lavapipe.recoverable Cpu/*-*ByBothPaths*:*ForOneImport*:*EndsOnlyItsSession*
  ENVIRONMENT FARSHORE_TEST_RECOVERABLE=1)
device_test(conformance.lavapipe.confined Cpu/* ENVIRONMENT FARSHORE_TEST_CONFINED=1)
device_test(conformance.gpu Gpu/Conformance.* LABELS gpu)
device_test(conformance.gpu.confined Gpu/Conformance.* LABELS gpu ENVIRONMENT FARSHORE_TEST_CONFINED=1)
device_test(soak.short Short/* LABELS memory)
device_test(soak.long Long/* LABELS "long\;memory")
device_test(soak.gpu Gpu/Soak.* LABELS gpu)

# python_test(NAME FOLDER [LABEL label] ARGS argument...)
# ./dev puts pytest, the tools and the Python client on the paths.
function(python_test name folder)
  cmake_parse_arguments(arg "" LABEL ARGS ${ARGN})
  add_test(NAME ${name} COMMAND pytest -q -p no:cacheprovider ${arg_ARGS}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/${folder})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1200 LABELS "${arg_LABEL}"
    ENVIRONMENT FARSHORE_BUILD=${PROJECT_BINARY_DIR}
    ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endfunction()

python_test(deploy.monitoring tests/deploy LABEL system ARGS test_monitoring.py)
python_test(deploy.status_page tests/deploy LABEL system ARGS test_status_page.py)
python_test(deploy.debian_lavapipe tests/deploy LABEL system ARGS test_debian_lavapipe.py)
python_test(docs tests/docs ARGS test_docs.py)
python_test(go.example tests/go ARGS test_example.py)
python_test(promises.contract tests/promises ARGS test_contract.py)
python_test(promises.releases tests/promises ARGS test_releases.py)

# The first runs none of our programs. A bundle has no sanitizer's runtime, and a
# sanitized library links only into a sanitized program.
if(NOT FARSHORE_SANITIZERS)
  python_test(deploy.manifests tests/deploy ARGS test_manifests.py)
  # Together, since they share one bundle.
  python_test(deploy.image tests/deploy LABEL system ARGS test_bundle.py test_rollout.py)
  set_tests_properties(deploy.image PROPERTIES PROCESSORS 2)
  python_test(install tests/install ARGS -k "not fetch_content" test_install.py)
  # It compiles the client library anew.
  python_test(install.fetch_content tests/install LABEL long ARGS -k fetch_content test_install.py)
endif()

foreach(suite
    arguments arrays cloud faults forks jobs kernels models package saving security shaders
    tensor_math tensor_operators tensor_shapes tensors textures tinygrad)
  python_test(python.${suite} client/python ARGS tests/test_${suite}.py)
endforeach()

# ./dev puts Node on the path, and builds the TypeScript client.
foreach(suite client tfjs)
  add_test(NAME typescript.${suite} COMMAND npm run --silent test:${suite}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/client/typescript)
  set_tests_properties(typescript.${suite} PROPERTIES TIMEOUT 1200
    ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()
