"""Ways to start a command on a host. These are the names that a transport is written with."""

from fleetprof.transports.base import Found, Route, Transport
from fleetprof.transports.process import ProcessStream
from fleetprof.transports.stream import LinkError, Stream

__all__ = ["Found", "LinkError", "ProcessStream", "Route", "Stream", "Transport"]
