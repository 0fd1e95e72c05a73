"""A figure, and the bound that it must keep."""

import operator
from dataclasses import dataclass

RELATIONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


@dataclass(frozen=True)
class Target:
    what: str
    measured: float
    relation: str
    bound: float

    def is_met(self) -> bool:
        return bool(RELATIONS[self.relation](self.measured, self.bound))

    def __str__(self) -> str:
        verdict = "met   " if self.is_met() else "MISSED"
        return f"{verdict} {self.what}: {self.measured:.4g} ({self.relation} {self.bound:g})"
