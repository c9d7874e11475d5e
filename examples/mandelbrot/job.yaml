# Draws the Mandelbrot set. Neither kernel fuses a multiply with an add, so every
# device gives the same picture.
programs:
  mandelbrot:
    cuda: {file: mandelbrot.cu, options: [--fmad=false]}
    glsl: mandelbrot.comp
buffers:
  picture: {dtype: uint8, shape: [768, 1024, 4]}
steps:
  - run: mandelbrot
    groups: [64, 48]
    threads: [16, 16]
    # The top left corner, a pixel's width, and the most iterations.
    args: [picture, {f32: -2.25}, {f32: -1.125}, {f32: 0.0029296875}, {u32: 255}]
outputs:
  picture: mandelbrot.png
