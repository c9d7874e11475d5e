farshore_library(farshore_scheduler SOURCES *.cc */*.cc PCH messages
  DEPS farshore_storage absl::btree absl::node_hash_map re2::re2)
# Small groups, since logic is edited often.
set_target_properties(farshore_scheduler PROPERTIES UNITY_BUILD_BATCH_SIZE 7)
