farshore_library(farshore_storage SOURCES *.cc blobs/*.cc catalog/*.cc PCH messages
  DEPS farshore_protocol SQLite3::SQLite3 absl::btree absl::flat_hash_set absl::node_hash_map)

# PostgreSQL and S3, as a module that only a scheduler which uses them loads.
if(FARSHORE_STORES)
  add_library(farshore-drivers MODULE drivers/module.cc drivers/postgres.cc drivers/s3.cc)
  foreach(name pqxx pq aws-cpp-sdk-s3 aws-cpp-sdk-core aws-crt-cpp)
    find_library(${name}_LIBRARY ${name} REQUIRED HINTS ${FARSHORE_STORES}/lib)
    target_link_libraries(farshore-drivers PRIVATE ${${name}_LIBRARY})
  endforeach()
  target_link_libraries(farshore-drivers PRIVATE
    absl::cord absl::status_macros absl::statusor absl::synchronization protobuf::libprotobuf)
  target_include_directories(farshore-drivers PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(farshore-drivers SYSTEM PRIVATE
    ${PROJECT_BINARY_DIR}/generated ${FARSHORE_STORES}/include)
  target_link_options(farshore-drivers PRIVATE LINKER:--no-undefined)
  set_target_properties(farshore-drivers PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib UNITY_BUILD OFF)
  add_dependencies(farshore-drivers generated_sources)
endif()
