"""Sets up the judges that a config names. Their libraries are imported only where one is needed."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gate.masking.redact import Redactor
from gate.model.case import Case
from gate.model.config import Config
from gate.store.files import cache_dir

if TYPE_CHECKING:
    from gate.judges.runner import Judges


def make_judges(
    config: Config, folder: Path, redactor: Redactor, cases: Sequence[Case] | None = None, *, cache: bool = True
) -> "Judges":
    """For these cases, or else for production. Raises GateError if they could not judge."""
    from gate.judges.runner import Judges

    judges = Judges(config.judge, folder, cache_dir() if cache else None, redactor, config.prices)
    if cases is None:
        judges.prepare_production()
    else:
        judges.prepare(cases)
    return judges
