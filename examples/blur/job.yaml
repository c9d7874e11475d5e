# Blurs every picture under photos/ into the same tree. The photograph is histogram/cat.png.
for_each:
  f: {glob: "photos/**/*.{png,jpg,jpeg}", ignore_case: true}
buffers:
  photo: {file: "${f}"}
steps:
  - {op: Cast, inputs: photo, attrs: {dtype: float32}, outputs: samples}
  - {op: Reshape, inputs: samples, attrs: {shape: [1, photo.shape]}, outputs: batch}
  - {op: AvgPool, inputs: batch, attrs: {ksize: [5, 5], strides: [1, 1], padding: SAME}, outputs: means}
  - {op: Round, inputs: means, outputs: rounded}
  - {op: Reshape, inputs: rounded, attrs: {shape: photo.shape}, outputs: picture}
  - {op: Cast, inputs: picture, attrs: {dtype: "${photo.dtype}"}, outputs: blurred}
outputs:
  blurred: ${f.relative}
