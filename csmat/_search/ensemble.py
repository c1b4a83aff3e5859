"""A fitted blend: the sum of its members' logits, and what it knows of strange samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from .._data.parts import Part, Values
from .._data.state import Section, State
from .._kinds import KINDS
from .._kinds.base import Member
from .familiarity import Familiarity
from .liveness import Liveness
from .unseen import Unseen


@dataclass(frozen=True)
class Placed:
    """A member, the number of the part that it reads, and the name of its kind."""

    part: int
    kind: str
    member: Member


@dataclass(frozen=True)
class Ensemble:
    """The members' logit k goes to class columns[k]. Other arrays have an entry for every class."""

    members: list[Placed]
    columns: np.ndarray
    intercepts: np.ndarray
    log_shares: np.ndarray  # the logits of a sample whose every part is dead
    liveness: list[Liveness]  # per part
    familiarity: Familiarity | None  # a model from a format-1 file has none
    unseen: Unseen | None = None

    def evidence(self, values: Sequence[Values]) -> tuple[np.ndarray, np.ndarray]:
        """The members' summed logits, and how far each sample has a live part, as a column."""
        alive = [test(own)[:, None] for test, own in zip(self.liveness, values)]
        logits = (p.member.logits(values[p.part]) * alive[p.part] for p in self.members)
        return sum(logits, np.zeros(())), reduce(np.maximum, alive)

    def logits(self, values: Sequence[Values]) -> np.ndarray:
        evidence, alive = self.evidence(values)
        logits = self.log_shares + alive * (self.intercepts - self.log_shares)
        logits[:, self.columns] += evidence
        if self.unseen is None or self.familiarity is None:
            return logits
        return self.unseen.mixed(logits, self.familiarity.signs(values, evidence), alive[:, 0])

    def p_values(self, values: Sequence[Values]) -> np.ndarray:
        familiarity = self.required_familiarity()
        evidence, alive = self.evidence(values)
        found = familiarity.p_values(familiarity.signs(values, evidence))
        return np.where(alive[:, 0] > 0, found, familiarity.shares[-1])

    def required_familiarity(self) -> Familiarity:
        if self.familiarity is None:
            raise ValueError("This model was saved by csmat 0.1.0: refit it to get familiarity.")
        return self.familiarity

    def state(self) -> State:
        return {
            "members": [{"part": p.part, "kind": p.kind, **p.member.state()} for p in self.members],
            "columns": self.columns.astype(np.int64),
            "intercepts": self.intercepts,
            "log_shares": self.log_shares,
            "liveness": [test.state() for test in self.liveness],
            "familiarity": self.familiarity and self.familiarity.state(),
            "unseen": self.unseen and self.unseen.state(),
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
        tests = section.sections("liveness")
        section.require(len(tests) == len(parts), "liveness", "have an entry for each part")
        familiarity = unseen = None
        if section.field("familiarity") is not None:
            familiarity = Familiarity.restore(section.section("familiarity"), parts, len(columns))
        if section.field("unseen") is not None:
            unseen = Unseen.restore(section.section("unseen"), n_classes)
        return Ensemble(
            members,
            columns,
            section.array("intercepts", np.float64, n_classes),
            section.array("log_shares", np.float64, n_classes),
            [Liveness.restore(*pair) for pair in zip(tests, parts)],
            familiarity,
            unseen,
        )
