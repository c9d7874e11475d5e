add_executable(farshore-example cpp/scale.cc)
target_link_libraries(farshore-example PRIVATE Farshore::client)

# Where the tests find the examples, here as in a bundle.
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/examples/files SYMBOLIC)
