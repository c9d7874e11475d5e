# What building and running Farshore needs. ./dev installs it into a cache folder.
name: farshore
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - gxx_linux-64=15.3
  - sysroot_linux-64=2.34
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - mold=2.40
  - rust=1.95  # for naga, the WGSL compiler
  # Libraries
  - libgrpc=1.83
  - libprotobuf=7.35
  - libabseil=20260526
  - openssl=3.6
  - cli11=2.7
  - cpp-httplib=0.43
  - yaml-cpp=0.8
  - libpng=1.6
  - libjpeg-turbo=3.2
  - libexif=0.6.26
  - libzip=1.12
  - zlib=1.3
  - libsqlite=3.54.1=h0737f62_100  # the build without ICU, which would double the bundle
  - xxhash=0.8
  - libseccomp=2.6
  - prometheus-cpp=1.3
  - gtest=1.18
  # Vulkan, with lavapipe for machines without a GPU
  - libvulkan-headers=1.4.341
  - libvulkan-loader=1.4.341
  - vulkan-memory-allocator=3.3
  - shaderc=2026.3
  - spirv-tools=2026.4
  - mesa-lavapipe=26.2
  # CUDA: the driver's header, NVRTC, and the headers that kernels include
  - cuda-version=13.0
  - cuda-crt-dev_linux-64=13.0
  - cuda-cudart-dev_linux-64=13.0
  - cuda-nvrtc-dev=13.0
