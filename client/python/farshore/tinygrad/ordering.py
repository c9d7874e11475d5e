"""Which steps of a graph wait for which."""

from collections.abc import Iterable


class TransitiveReduction:
    """Drops each dependency that others imply, since every edge of a CUDA graph costs time."""

    def __init__(self) -> None:
        # For each step, a bit for each step that it follows, directly or not.
        self._ancestors: list[int] = []

    def add_step(self, after: Iterable[int]) -> list[int]:
        """Takes the earlier steps that the next one must follow, and returns those it must name."""
        ancestors, named = 0, []
        for step in sorted(after, reverse=True):
            if not ancestors >> step & 1:
                named.append(step)
                ancestors |= self._ancestors[step] | 1 << step
        self._ancestors.append(ancestors)
        return named
