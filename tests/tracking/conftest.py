import pytest

from czsl.tracking import database


@pytest.fixture
def records(work):
    """MLflow's store in `runs`, opened in this process. That is far quicker than a command's own MLflow process."""
    from czsl.tracking.records import Records

    out = work.folder / "runs"
    out.mkdir()
    database.prepare(out)
    return Records(out, progress=lambda: None)
