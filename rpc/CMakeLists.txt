farshore_library(farshore_rpc SOURCES *.cc PCH grpc DEPS farshore_protocol farshore_grpc)
