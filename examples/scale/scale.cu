__global__ void scale(const unsigned* x, unsigned* y, unsigned factor) {
  y[blockIdx.x] = x[blockIdx.x] * factor;
}
