"""The token and the host name that a client sends, and the certificates that it trusts."""

import os
import pathlib
import re
import socket
import ssl

from farshore import _errors

FileName = str | os.PathLike[str]


def _read(path: FileName, source: str) -> bytes:
    try:
        return pathlib.Path(path).read_bytes()
    except OSError as error:
        why = error.strerror
    # Raise outside the `except`: a chained OSError would show the path, which may be a token.
    if re.search("fs_[0-9a-f]{16}", os.fspath(path)):
        raise _errors.ArgumentError(f"{source} has a token, where a file's name belongs")
    raise _errors.ArgumentError(f"cannot read {os.fspath(path)}, which {source} names: {why}")


def _token_in(text: str, source: str) -> str:
    token = text.removeprefix("\ufeff").strip()
    if not re.fullmatch("[!-~]+", token):
        raise _errors.ArgumentError(
            f"{source} does not hold a token, which is one word of printable ASCII"
        )
    return token


def _find_token(given: str | None) -> str | None:
    if given:
        return _token_in(given, "the argument `token`")
    if text := os.environ.get("FARSHORE_TOKEN"):
        return _token_in(text, "FARSHORE_TOKEN")
    if path := os.environ.get("FARSHORE_TOKEN_FILE"):
        return _token_in(_read(path, "FARSHORE_TOKEN_FILE").decode(errors="replace"), path)
    return None


def _find_ca(given: FileName | None) -> bytes | None:
    if not (path := given or os.environ.get("FARSHORE_CA")):
        return None
    source = "the argument `ca`" if given else "FARSHORE_CA"
    pem = _read(path, source).decode("ascii", "ignore")
    # Check the file here: gRPC would fail each connection without saying why.
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (ssl.SSLError, ValueError):
        raise _errors.ArgumentError(
            f"{os.fspath(path)}, which {source} names, has no certificate in PEM form"
        ) from None
    return pem.encode()


def _system_ca() -> bytes | None:
    """With None, gRPC uses GRPC_DEFAULT_SSL_ROOTS_FILE_PATH, or its own bundled roots."""
    path = ssl.get_default_verify_paths().cafile
    if not path or os.environ.get("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"):
        return None
    return _read(path, "the system")


class Credentials:
    """Each argument defaults to the environment. With a token or a CA there is TLS."""

    def __init__(self, token: str | None, ca: FileName | None) -> None:
        token, roots = _find_token(token), _find_ca(ca)
        # Metadata has to be printable ASCII.
        host = ("farshore-host", re.sub("[^ -~]", "?", socket.gethostname()))
        self.metadata = (host, ("authorization", f"Bearer {token}")) if token else (host,)
        self.tls = bool(token or roots)
        self.ca = roots or (_system_ca() if token else None)
