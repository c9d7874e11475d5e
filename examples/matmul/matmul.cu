// Each block computes one tile of c. It walks along the shared dimension, and at
// each step its threads load a tile of a and one of b together.
__global__ void matmul(const float* a, const float* b, float* c,
                       unsigned rows, unsigned inner, unsigned columns) {
  __shared__ float a_tile[TILE][TILE];
  __shared__ float b_tile[TILE][TILE];
  const unsigned x = threadIdx.x, y = threadIdx.y;
  const unsigned column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;

  float sum = 0;
  for (unsigned k = 0; k < inner; k += TILE) {
    a_tile[y][x] = row < rows && k + x < inner ? a[row * inner + k + x] : 0;
    b_tile[y][x] = k + y < inner && column < columns ? b[(k + y) * columns + column] : 0;
    __syncthreads();
    for (unsigned i = 0; i < TILE; ++i) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();
  }
  if (row < rows && column < columns) c[row * columns + column] = sum;
}
