// Fills `values` with numbers from -1 to 1, each a hash of its index.
__global__ void randomize(float* values, unsigned count, unsigned seed) {
  const unsigned stride = gridDim.x * blockDim.x;
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += stride) {
    unsigned hash = (i + seed * count) * 2654435761u;
    hash = (hash ^ (hash >> 15)) * 2654435761u;
    values[i] = float(hash >> 8) / 8388608.0f - 1.0f;
  }
}
