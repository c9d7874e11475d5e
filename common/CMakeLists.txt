farshore_library(farshore_common
  SOURCES
    clock.cc digest.cc errors.cc file.cc manifest.cc polling.cc random.cc
    subprocess.cc text.cc ticker.cc version.cc
  DEPS
    farshore_proto OpenSSL::Crypto absl::cleanup absl::cord absl::flat_hash_map
    absl::log absl::status absl::status_macros absl::statusor absl::str_format
    absl::strings absl::synchronization absl::time utf8_range::utf8_validity)
set_property(SOURCE version.cc
  PROPERTY COMPILE_DEFINITIONS FARSHORE_VERSION="${PROJECT_VERSION}")
