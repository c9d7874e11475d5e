// One thread for each RGBA pixel, coloured by how soon its point escapes.
__global__ void mandelbrot(unsigned* picture, float left, float top, float step, unsigned most) {
  const unsigned column = blockIdx.x * blockDim.x + threadIdx.x;
  const unsigned row = blockIdx.y * blockDim.y + threadIdx.y;
  const float cx = left + float(column) * step, cy = top + float(row) * step;

  float x = 0, y = 0;
  unsigned n = 0;
  for (; n < most && x * x + y * y <= 4; ++n) {
    const float next_x = x * x - y * y + cx;
    y = 2 * x * y + cy;
    x = next_x;
  }
  const unsigned red = min(n * n / 4, 255u), green = min(7 * n, 255u), blue = min(40 + 12 * n, 255u);
  const unsigned colour = n == most ? 0 : red | green << 8 | blue << 16;
  picture[row * gridDim.x * blockDim.x + column] = colour | 255u << 24;
}
