version: v2
lint:
  use:
    - STANDARD
  ignore:
    # Their names are gRPC's, not ours.
    - grpc
