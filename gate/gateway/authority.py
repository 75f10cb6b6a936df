"""The certificate authority of one run. Its key is never written down, and only trials are told to trust it."""

import ssl
from collections.abc import Mapping
from pathlib import Path

import certifi
import trustme

from gate.gateway.variables import BUNDLE_VARIABLES


class Authority:
    def __init__(self, folder: Path, real_roots: Mapping[str, str] | None) -> None:
        """With `real_roots`, the bundle also holds the public authorities and those that these variables name."""
        self._authority = trustme.CA(organization_name="gate", organization_unit_name="one run")
        self._contexts: dict[str, ssl.SSLContext] = {}
        own, bundle = folder / "authority.pem", folder / "bundle.pem"
        own.write_bytes(self._authority.cert_pem.bytes())
        others = [] if real_roots is None else root_files(real_roots)
        bundle.write_bytes(b"\n".join(file.read_bytes() for file in (own, *others)))
        for file in (own, bundle):
            file.chmod(0o444)
        names = (*BUNDLE_VARIABLES, "GIT_SSL_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH")
        self.variables = {**dict.fromkeys(names, str(bundle)), "GATE_CA_FILE": str(own)}

    def context_for(self, host: str) -> ssl.SSLContext:
        if host not in self._contexts:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.set_alpn_protocols(["http/1.1"])
            context.num_tickets = 0
            # A name from /etc/hosts reaches the gateway as its address.
            names = {host, "localhost", "127.0.0.1"} if host in ("127.0.0.1", "::1", "localhost") else {host}
            self._authority.issue_cert(*sorted(names)).configure_cert(context)
            self._contexts[host] = context
        return self._contexts[host]


def root_files(variables: Mapping[str, str]) -> list[Path]:
    named = (variables.get(name) for name in BUNDLE_VARIABLES)
    files = dict.fromkeys(filter(None, (certifi.where(), ssl.get_default_verify_paths().cafile, *named)))
    return [Path(file) for file in files if Path(file).is_file()]
