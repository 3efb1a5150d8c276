"""Doubts about the data."""


class Note(str):
    """A doubt about the data. It reads as a sentence; code goes by its `topic` and `remedy`.

    Notes of one topic differ only in their figures, and are shown as one.
    """

    topic: str
    problem: str
    remedy: str | None

    def __new__(cls, problem: str, remedy: str | None = None, topic: str = "") -> "Note":
        note = super().__new__(cls, f"{problem}; {remedy}" if remedy else problem)
        note.problem, note.remedy, note.topic = problem, remedy, topic or problem
        return note

    @classmethod
    def of(cls, text: str) -> "Note":
        """A plain sentence is its own topic, and has no remedy."""
        return text if isinstance(text, Note) else cls(text)
