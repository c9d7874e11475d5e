farshore_library(farshore_client SOURCES *.cc PCH grpc DEPS farshore_rpc)
target_compile_features(farshore_client PUBLIC cxx_std_20)
set_target_properties(farshore_client PROPERTIES EXPORT_NAME client)
add_library(Farshore::client ALIAS farshore_client)
