farshore_library(farshore_common SOURCES *.cc */*.cc PCH messages
  DEPS
    farshore_internal_proto OpenSSL::Crypto ${XXHASH_LIBRARY}
    absl::cleanup absl::cord absl::flat_hash_map
    absl::log absl::status absl::status_macros absl::statusor absl::str_format
    absl::strings absl::synchronization absl::time utf8_range::utf8_validity)
