find_path(VMA_INCLUDE_DIR vma/vk_mem_alloc.h REQUIRED)

# What a worker and its executors share.
farshore_library(farshore_channel
  SOURCES executor/channel.cc
  DEPS farshore_common farshore_internal_proto)

# What kernels take, for compilers and executors alike.
farshore_library(farshore_signature
  SOURCES
    signature/arguments.cc signature/cuda_types.cc signature/elf_file.cc signature/numbers.cc
    signature/reflection.cc signature/signature.cc signature/spirv_module.cc
  DEPS farshore_common farshore_internal_proto)

farshore_library(farshore_address_space SOURCES device/address_space.cc DEPS absl::btree)

# The back ends. Only processes that may load a GPU driver link this.
farshore_library(farshore_device
  SOURCES
    device/cuda/cublas.cc device/cuda/cuda_device.cc device/cuda/cuda_graph.cc
    device/cuda/cuda_texture.cc device/cuda/cuda_work.cc
    device/cuda/driver.cc device/cuda/driver_allocator.cc device/cuda/fixed_allocator.cc
    device/cuda/list_devices.cc device/cuda/module_globals.cc
    device/vulkan/context.cc device/vulkan/instance.cc device/vulkan/loop_guard.cc
    device/vulkan/memory_allocator.cc
    device/vulkan/physical_device.cc device/vulkan/program.cc device/vulkan/queue.cc
    device/vulkan/recording.cc device/vulkan/texture.cc device/vulkan/timers.cc
    device/vulkan/vulkan_device.cc
  DEPS farshore_address_space farshore_signature Vulkan::Vulkan ${CMAKE_DL_LIBS})
# These define a macro before they include a header.
set_property(SOURCE device/vulkan/memory_allocator.cc device/vulkan/program.cc
  PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(farshore_device SYSTEM PUBLIC ${CUDA_INCLUDE_DIR} ${VMA_INCLUDE_DIR})

add_executable(farshore-executor
  executor/bound_textures.cc executor/completions.cc executor/executor.cc executor/image.cc
  executor/interpreter.cc executor/lowered_runner.cc
  executor/main.cc executor/objects.cc executor/recorded_graph.cc executor/timeline.cc)
target_link_libraries(farshore-executor PRIVATE 
  farshore_channel farshore_device absl::btree absl::log_initialize)

add_subdirectory(compile/naga)
farshore_library(farshore_compile
  SOURCES
    compile/address_analysis.cc compile/compile.cc compile/cubin.cc compile/cuda_parameters.cc
    compile/file_guard.cc compile/glsl.cc compile/nvrtc.cc compile/ptx.cc
    compile/specialization.cc compile/spirv.cc compile/wgsl.cc
  DEPS
    farshore_signature farshore_naga ${SHADERC_LIBRARY} SPIRV-Tools-opt
    re2::re2 ${CMAKE_DL_LIBS})
target_include_directories(farshore_compile SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
# It defines functions of the C library, whose fortified forms would collide with them.
set_source_files_properties(compile/file_guard.cc PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -U_FORTIFY_SOURCE)
target_link_options(farshore_compile INTERFACE LINKER:--export-dynamic-symbol=__xstat)

farshore_library(farshore_restrict
  SOURCES confine/landlock.cc confine/seccomp.cc
  DEPS absl::cleanup absl::status absl::status_macros)
add_executable(farshore-confine confine/main.cc)
target_link_libraries(farshore-confine PRIVATE farshore_restrict)

farshore_library(farshore_inspect
  SOURCES model/assets.cc model/effects.cc model/graph_audit.cc model/inspect.cc
  DEPS farshore_common farshore_internal_proto re2::re2)
target_compile_options(farshore_inspect PRIVATE -O1)

add_executable(farshore-compiler compile/main.cc)
target_link_libraries(farshore-compiler PRIVATE farshore_compile farshore_inspect)

# Turns operations on tensors into kernels and launches.
farshore_library(farshore_tensor
  SOURCES
    tensor/call.cc tensor/convolution.cc tensor/copies.cc tensor/dialect.cc tensor/dtype.cc
    tensor/elementwise.cc tensor/expression.cc tensor/fold.cc tensor/fusion.cc tensor/glsl_math.cc
    tensor/images.cc tensor/indexing.cc tensor/kernel.cc tensor/map.cc tensor/operations.cc
    tensor/product.cc tensor/range_check.cc tensor/reducer.cc tensor/reductions.cc tensor/shapes.cc
    tensor/sort.cc tensor/step.cc tensor/tensor.cc tensor/window.cc
  DEPS farshore_common farshore_internal_proto)
# It does little work of its own, and the first build waits for it.
target_compile_options(farshore_tensor PRIVATE -O1)

# It loads TensorFlow, and so must link nothing that has protobuf.
farshore_library(farshore_model_wire
  SOURCES model/wire.cc
  DEPS absl::status_macros absl::statusor absl::time)
add_executable(farshore-tensorflow
  model/process/c_api.cc model/process/main.cc model/process/runtime.cc model/process/tensors.cc)
target_link_libraries(farshore-tensorflow PRIVATE farshore_model_wire ${CMAKE_DL_LIBS})

farshore_library(farshore_worker
  SOURCES
    compiler.cc device_gate.cc executor_pool.cc executor_process.cc exports.cc
    confine/grants.cc helper_process.cc inventory.cc program_cache.cc staging.cc worker.cc
    model/eager_op.cc model/host.cc model/host_files.cc model/library.cc model/tensorflow_process.cc
    model/eager_history.cc model/run_history.cc
    session/batch_checker.cc session/batch_contents.cc session/batch_feeder.cc
    session/bulk_copies.cc session/checkpointer.cc session/graph_checker.cc
    session/handle_table.cc session/kernel_loader.cc session/restored_handles.cc session/session.cc
    session/session_feeding.cc session/batch_history.cc session/session_moving.cc session/staged_range.cc
    session/tensor_checker.cc session/tensorflow_checker.cc session/work_checker.cc
  DEPS
    farshore_channel farshore_inspect farshore_model_wire farshore_restrict farshore_storage
    farshore_tensor absl::btree)
