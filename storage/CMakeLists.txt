farshore_library(farshore_storage
  SOURCES
    blob_store.cc caching_store.cc data_directory.cc directory_store.cc
    program_index.cc resumable_writes.cc
  DEPS farshore_common absl::flat_hash_set absl::node_hash_map)
