# `cmake --install`: the programs, and the client library for find_package(Farshore).

# `farshore` finds the others beside itself, and its module in ../lib.
install(TARGETS ${programs} farshore-baseline RUNTIME DESTINATION bin)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/farshore DESTINATION share)
if(TARGET farshore-drivers)
  install(TARGETS farshore-drivers LIBRARY DESTINATION lib)
endif()

# Names such as common/ must not land in a shared include folder.
set(headers include/Farshore)
install(
  TARGETS
    farshore_client farshore_common farshore_grpc farshore_internal_proto farshore_proto
    farshore_protocol farshore_rpc
  EXPORT FarshoreTargets ARCHIVE DESTINATION lib INCLUDES DESTINATION ${headers})
install(DIRECTORY client/cpp DESTINATION ${headers}/client FILES_MATCHING PATTERN *.h)
install(DIRECTORY common protocol rpc ${PROJECT_BINARY_DIR}/generated/farshore DESTINATION ${headers}
  FILES_MATCHING PATTERN *.h)
install(FILES services/rpc.h DESTINATION ${headers}/services)
install(DIRECTORY proto/farshore/v1 DESTINATION share/farshore/proto/farshore)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(FarshoreConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT FarshoreTargets NAMESPACE Farshore:: DESTINATION lib/cmake/Farshore)
install(FILES tools/cmake/FarshoreConfig.cmake ${PROJECT_BINARY_DIR}/FarshoreConfigVersion.cmake
  DESTINATION lib/cmake/Farshore)
