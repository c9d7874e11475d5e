farshore_program(farshore-example SOURCES cpp/scale.cc PCH grpc DEPS Farshore::client)

# Where the tests find the examples, here as in a bundle.
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/examples/files SYMBOLIC)
