"""Counts of things that are open, in all and per owner."""

from gateway.errors import Refusal


class Quota:
    def __init__(self, what: str, setting: str, each: int) -> None:
        self.total = 0
        self._held: dict[str, int] = {}
        self._each = each
        self._message = (
            f"You have {each} {what}, the most allowed ({setting}). Wait for one to end."
        )

    def check(self, holder: str | None) -> None:
        if holder is not None and self._held.get(holder, 0) >= self._each:
            raise Refusal(429, "too_many", self._message)

    def take(self, holder: str | None) -> None:
        self.total += 1
        if holder is not None:
            self._held[holder] = self._held.get(holder, 0) + 1

    def give_back(self, holder: str | None) -> None:
        self.total -= 1
        if holder is not None:
            self._held[holder] -= 1
            if not self._held[holder]:
                del self._held[holder]
