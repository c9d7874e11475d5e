#version 450
// One thread for each RGBA pixel, coloured by how soon its point escapes.
layout(local_size_x = 16, local_size_y = 16) in;

layout(binding = 0) writeonly buffer Picture { uint picture[]; };
layout(push_constant) uniform View { float left; float top; float step; uint most; };

void main() {
  const uint column = gl_GlobalInvocationID.x, row = gl_GlobalInvocationID.y;
  precise float cx = left + float(column) * step, cy = top + float(row) * step;

  precise float x = 0, y = 0, square = 0;
  uint n = 0;
  for (; n < most && square <= 4; ++n) {
    precise float next_x = x * x - y * y + cx;
    y = 2 * x * y + cy;
    x = next_x;
    square = x * x + y * y;
  }
  const uint red = min(n * n / 4, 255), green = min(7 * n, 255), blue = min(40 + 12 * n, 255);
  const uint colour = n == most ? 0 : red | green << 8 | blue << 16;
  picture[row * gl_NumWorkGroups.x * gl_WorkGroupSize.x + column] = colour | 255u << 24;
}
