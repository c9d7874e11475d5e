cmake_minimum_required(VERSION 3.29)
project(Farshore VERSION 0.3.0 LANGUAGES CXX)

set(FARSHORE_SANITIZERS "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(FARSHORE_STORES "" CACHE PATH "A prefix with libpqxx and the AWS SDK, for PostgreSQL and S3")
option(FARSHORE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(FARSHORE_PROGRAMS "Build the programs, and not only the client library" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# The toolchain's C++ library and NVRTC are found through the run path.
list(TRANSFORM CMAKE_PREFIX_PATH APPEND /lib OUTPUT_VARIABLE CMAKE_BUILD_RPATH)
set(CMAKE_INSTALL_RPATH ${CMAKE_BUILD_RPATH})
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# Abseil's status macros look like a dangling else.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-dangling-else
  -ffunction-sections -fdata-sections)
add_link_options(LINKER:--as-needed,--gc-sections)
if(FARSHORE_SANITIZERS)
  include(tools/cmake/sanitizers.cmake)
endif()

find_package(absl CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

include(tools/cmake/targets.cmake)
foreach(folder proto common protocol rpc client/cpp)
  add_subdirectory(${folder})
endforeach()
if(NOT FARSHORE_PROGRAMS)
  return()
endif()

find_package(re2 CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(Vulkan REQUIRED)
find_package(SPIRV-Tools CONFIG REQUIRED)
find_package(SPIRV-Tools-opt CONFIG REQUIRED)
find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)
find_library(SHADERC_LIBRARY NAMES shaderc shaderc_shared REQUIRED)
find_library(SECCOMP_LIBRARY seccomp REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)
# Headers only: the driver and NVRTC are loaded at run time.
find_path(CUDA_INCLUDE_DIR nvrtc.h REQUIRED
  HINTS ${CMAKE_PREFIX_PATH} PATHS /usr/local/cuda
  PATH_SUFFIXES targets/x86_64-linux/include include)

foreach(folder storage scheduler worker services bench cli)
  add_subdirectory(${folder})
endforeach()

# What `farshore run` needs.
set(programs farshore farshore-compiler farshore-confine farshore-executor farshore-tensorflow)
add_custom_target(programs DEPENDS ${programs})
include(tools/cmake/install.cmake)

if(FARSHORE_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
