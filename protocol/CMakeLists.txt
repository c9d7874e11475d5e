farshore_library(farshore_protocol SOURCES *.cc PCH messages DEPS farshore_common)
target_compile_definitions(farshore_protocol PRIVATE FARSHORE_VERSION="${PROJECT_VERSION}")
