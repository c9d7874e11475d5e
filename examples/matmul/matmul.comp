#version 450
// Each workgroup computes one tile of c. It walks along the shared dimension, and
// at each step its threads load a tile of a and one of b together.
layout(local_size_x = TILE, local_size_y = TILE) in;

layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };
layout(push_constant) uniform Sizes { uint rows; uint inner; uint columns; };

shared float a_tile[TILE][TILE];
shared float b_tile[TILE][TILE];

void main() {
  const uint x = gl_LocalInvocationID.x, y = gl_LocalInvocationID.y;
  const uint column = gl_GlobalInvocationID.x, row = gl_GlobalInvocationID.y;

  float sum = 0;
  for (uint k = 0; k < inner; k += TILE) {
    a_tile[y][x] = row < rows && k + x < inner ? a[row * inner + k + x] : 0;
    b_tile[y][x] = k + y < inner && column < columns ? b[(k + y) * columns + column] : 0;
    barrier();
    for (uint i = 0; i < TILE; ++i) sum += a_tile[y][i] * b_tile[i][x];
    barrier();
  }
  if (row < rows && column < columns) c[row * columns + column] = sum;
}
