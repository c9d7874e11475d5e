# Multiplies four integers by 3.
programs:
  scale: {cuda: scale.cu, glsl: scale.comp}    # the one that fits the device is used
buffers:
  x: {file: x.npy}
  y: {dtype: uint32, shape: [4]}
steps:
  - run: scale
    groups: [4]
    threads: [1]
    args: [x, y, {u32: 3}]
outputs:
  y: y.npy                                     # under --out
