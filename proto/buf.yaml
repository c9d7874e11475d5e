version: v2
lint:
  use:
    - STANDARD
  ignore:
    # Its names are gRPC's, not ours.
    - grpc/health
