// The one copy of Vulkan Memory Allocator's code, which pools device memory.
#define VMA_IMPLEMENTATION
#include <vma/vk_mem_alloc.h>
