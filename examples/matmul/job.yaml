# c = a × b, in tiles of shared memory. No size is a multiple of the tile's.
programs:
  randomize: {cuda: randomize.cu, glsl: randomize.comp}
  matmul: {cuda: matmul.cu, glsl: matmul.comp, defines: {TILE: 16}}
buffers:
  a: {dtype: float32, shape: [500, 300]}
  b: {dtype: float32, shape: [300, 420]}
  c: {dtype: float32, shape: [500, 420]}
steps:
  - {run: randomize, groups: [64], threads: [256], args: [a, {u32: 150000}, {u32: 1}]}
  - {run: randomize, groups: [64], threads: [256], args: [b, {u32: 126000}, {u32: 2}]}
  - run: matmul
    groups: [27, 32]
    threads: [16, 16]
    args: [a, b, c, {u32: 500}, {u32: 300}, {u32: 420}]
outputs:
  a: a.npy
  b: b.npy
  c: c.npy
