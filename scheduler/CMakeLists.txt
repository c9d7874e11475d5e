farshore_library(farshore_scheduler
  SOURCES placement.cc scheduler.cc selector.cc
  DEPS farshore_common farshore_internal_proto absl::btree absl::node_hash_map)
