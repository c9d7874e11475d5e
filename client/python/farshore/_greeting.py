"""A client's first call, whose failure usually means that a setting is wrong."""

import re

import grpc

from farshore import _errors, _rpc
from farshore._transport import CallError
from farshore.v1 import cluster_service_pb2

# Even a client without patience has to allow for the handshakes.
_LEAST_SECONDS = 3
# An attempt that ends sooner than this was refused, and not kept waiting.
_REFUSED_SECONDS = 1
_MAX_REFUSALS = 4
_PAUSE_SECONDS = 0.2
_UNTRUSTED = re.compile("CERTIFICATE_VERIFY_FAILED|peer certificate|Hostname Verification")


def greet(scheduler: _rpc.Scheduler) -> str:
    """Returns the scheduler's release.

    A standby holds connections during a failover, so an attempt that hangs is waited for.
    """
    transport, refusals = _rpc.transport(), 0
    deadline = transport.clock.now() + max(scheduler.patience, _LEAST_SECONDS)
    while True:
        start = transport.clock.now()
        try:
            request = cluster_service_pb2.GetVersionRequest()
            seconds = min(deadline - start, _rpc.MAX_SECONDS)
            return str(scheduler.control.call("GetVersion", request, timeout=seconds).version)
        except CallError as failure:
            if failure.code in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
                raise _errors.from_call(failure) from None
            if _UNTRUSTED.search(failure.details):
                raise _untrusted(scheduler, failure.details) from None
            now = transport.clock.now()
            refusals += now - start < _REFUSED_SECONDS
            if refusals == _MAX_REFUSALS or now + _PAUSE_SECONDS >= deadline:
                raise _no_answer(scheduler, failure.details) from None
        transport.sleep(_PAUSE_SECONDS)
        # A channel that has failed would fail the next call without trying.
        scheduler.control.disconnect()


def _untrusted(scheduler: _rpc.Scheduler, details: str) -> _errors.Error:
    return _errors.CertificateError(
        f"the certificate of {scheduler.address} is not trusted; set FARSHORE_CA to the cluster's"
        f" ca.crt, and use a host name that the certificate has ({details})"
    )


def _no_answer(scheduler: _rpc.Scheduler, details: str) -> _errors.Error:
    # If only one side uses TLS, gRPC's message depends on which side notices first.
    if "Connection refused" in details:
        advice = "start `farshore serve`, or set FARSHORE_ADDRESS"
    elif scheduler.credentials.tls:
        advice = (
            "check FARSHORE_ADDRESS, or if it has no TLS, unset FARSHORE_TOKEN,"
            " FARSHORE_TOKEN_FILE and FARSHORE_CA"
        )
    else:
        advice = "check FARSHORE_ADDRESS, or if it has TLS, set FARSHORE_TOKEN and FARSHORE_CA"
    text = f"no Farshore server answers at {scheduler.address}; {advice}"
    return _errors.UnavailableError(f"{text} ({details})" if details else text)
