"""A fitted blend: the sum of its members' logits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._data.parts import Part, Values
from .._data.state import Section, State
from .._kinds import KINDS
from .._kinds.base import Member


@dataclass(frozen=True)
class Placed:
    """A member, the number of the part that it reads, and the name of its kind."""

    part: int
    kind: str
    member: Member


@dataclass(frozen=True)
class Ensemble:
    """The members' logit k goes to class columns[k]. `intercepts` has one for every class."""

    members: list[Placed]
    columns: np.ndarray
    intercepts: np.ndarray

    def logits(self, values: Sequence[Values]) -> np.ndarray:
        logits = np.tile(self.intercepts, (len(values[0]), 1))
        logits[:, self.columns] += sum(
            placed.member.logits(values[placed.part]) for placed in self.members
        )
        return logits

    def state(self) -> State:
        return {
            "members": [{"part": p.part, "kind": p.kind, **p.member.state()} for p in self.members],
            "columns": self.columns.astype(np.int64),
            "intercepts": self.intercepts,
        }

    @staticmethod
    def restore(section: Section, parts: Sequence[Part], n_classes: int) -> "Ensemble":
        columns = section.array("columns", np.int64, None, least=0)
        valid = len(np.unique(columns)) == len(columns) > 1 and columns.max() < n_classes
        section.require(valid, "columns", "name two or more distinct classes")
        kinds, members = {kind.name: kind for kind in KINDS}, []
        for entry in section.sections("members"):
            at, kind = entry.count("part", least=0), entry.choice("kind", kinds)
            entry.require(at < len(parts), "part", "be a part of the schema")
            members.append(Placed(at, kind, kinds[kind].restore(entry, parts[at], len(columns))))
        section.require(members, "members", "not be empty")
        return Ensemble(members, columns, section.array("intercepts", np.float64, n_classes))
