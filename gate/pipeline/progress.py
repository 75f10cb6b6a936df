"""What a run tells whoever watches it. This base class tells no one."""

from gate.model.grades import Graded


class Progress:
    def stage(self, doing: str) -> None:
        pass

    def planned(self, trials: int) -> None:
        """That many more."""

    def finished(self, graded: Graded) -> None:
        pass

    def close(self) -> None:
        pass
