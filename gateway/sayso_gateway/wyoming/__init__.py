"""The Wyoming protocol, through which Home Assistant speaks and listens."""

from sayso_gateway.wyoming.port import serving

__all__ = ["serving"]
