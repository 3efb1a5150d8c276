"""What a host says apart from its journal. None of it is stored."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from fleetprof.protocol.commands import Role
from fleetprof.protocol.events import OfRecording


class Answer(TypedDict):
    e: Literal["answer"]
    answer: object  # whoever asked knows its type, and checks it


class Refusal(TypedDict):
    e: Literal["refusal"]
    text: str
    traceback: NotRequired[str]  # of a bug in the agent


class Ack(TypedDict):
    e: Literal["ack"]
    ack: int


class Pong(TypedDict):
    e: Literal["pong"]
    sent: float
    t: float
    wall: float


class Notice(TypedDict):
    """The journal has been sent so far; the supervisor has gone; a live sample was left out."""

    e: Literal["caught_up", "detached", "dropped"]


class Roles(TypedDict):
    e: Literal["roles"]
    roles: list[Role]


class Live(OfRecording):
    """New lines of a collector's file."""

    e: Literal["live"]
    text: str
    origin: float  # from which the tool counts its times
    since: float | None  # until when it was paused


class Total(TypedDict):
    e: Literal["total"]
    size: int


class Kept(TypedDict):
    """The controller already has this file."""

    e: Literal["kept"]
    file: str


class FilePiece(TypedDict):
    """Its bytes follow as the payload. A file's last piece has the checksum."""

    e: Literal["file"]
    file: str
    sha256: str | None
    mode: int


class Folder(TypedDict):
    """It comes before its contents, or else the receiver makes it as it would any other."""

    e: Literal["folder"]
    folder: str
    mode: int


class Link(TypedDict):
    e: Literal["link"]
    link: str
    target: str  # relative, and within the same app's folder


# Why something is not sent. After the first three, the host still has data that is not at home.
Obstacle = Literal[
    "too-large",
    "unreadable",
    "deep",
    "overwritten",  # by a later round, with no room for a copy
    "hollow",  # too deep, but nothing but folders
    "outside",  # a link that leaves the app's folder
    "special",  # a pipe, socket or device
]


class Left(TypedDict):
    """It is not sent."""

    e: Literal["left"]
    file: str
    why: Obstacle
    size: int
    target: str  # of a link
    is_asked: bool  # it is our own data, or a pattern of `fetch` matches it


Piece = FilePiece | Folder | Link
Reply = Answer | Refusal | Ack | Pong | Notice | Roles | Live | Total | Kept | Left | Piece
