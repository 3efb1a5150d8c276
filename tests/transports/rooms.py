"""A transport from outside the package: each folder of a house is a host on this machine."""

import os

from pydantic import BaseModel

from fleetprof.errors import UsageError
from fleetprof.transports import Found, LinkError, ProcessStream, Transport


class House(BaseModel):
    folder: str = "house"
    port: int = 1


class Rooms(Transport):
    section = "house"
    options = House
    hosts_word = "all-rooms"
    ansible_connections = ("room",)

    @classmethod
    def find_hosts(cls, options):
        if not os.path.isdir(folder := House(**options).folder):
            raise UsageError(f"there is no house at {folder}. Set house.folder.")
        return Found(",".join(sorted(os.listdir(folder))))

    def open(self, route, argv, timeout):
        room = os.path.join(House(**route.options).folder, route.address)
        if not os.path.isdir(room):
            raise LinkError("there is no such room. Check house.folder.", final=True)
        with open(os.path.join(room, "visits"), "a") as visits:
            visits.write("x")
        return ProcessStream(["env", f"ROOM={room}", *argv])
