#version 450
layout(local_size_x = 1) in;

layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) writeonly buffer Y { uint y[]; };
layout(push_constant) uniform Scalars { uint factor; };

void main() {
  y[gl_WorkGroupID.x] = x[gl_WorkGroupID.x] * factor;
}
