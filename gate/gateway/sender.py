"""What the handling of a request knows of the trial that sent it."""

from gate.gateway.gateway import Gateway
from gate.gateway.traffic import Destination, Traffic

MOST_ATTEMPTS = 50  # distinct addresses that are kept of one trial


class Sender:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.traffic = Traffic()
        self.silent: set[tuple[Destination, int]] = set()  # connections that have yet to say what they are

    def refuse(self, address: str, program: str, why: str | None = None) -> None:
        attempts = self.traffic.attempts
        if address not in attempts and len(attempts) < MOST_ATTEMPTS and not self.gateway.access.ignores(address):
            attempts[address] = {
                "type": "outside_access",
                "address": address,
                "program": program or None,
                "why": why,
                "at": self.traffic.clock(),
            }
