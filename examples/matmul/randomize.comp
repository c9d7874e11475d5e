#version 450
// Fills `values` with numbers from -1 to 1, each a hash of its index.
layout(local_size_x = 256) in;

layout(binding = 0) writeonly buffer Values { float values[]; };
layout(push_constant) uniform Scalars { uint count; uint seed; };

void main() {
  const uint stride = gl_NumWorkGroups.x * gl_WorkGroupSize.x;
  for (uint i = gl_GlobalInvocationID.x; i < count; i += stride) {
    uint hash = (i + seed * count) * 2654435761u;
    hash = (hash ^ (hash >> 15)) * 2654435761u;
    values[i] = float(hash >> 8) / 8388608.0 - 1.0;
  }
}
