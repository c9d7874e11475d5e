# A CPU build of PyTorch, for its device's client and worker. It gets its own prefix, so
# that the first build does not wait for it.
name: farshore-torch
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - pytorch=2.13.0=cpu_generic_*
  - torchvision=0.28.0
