"""Where Optuna keeps a study: a database's URL or, as in the zoo, a journal file whose name ends in ``.log``."""

import time
from pathlib import Path
from urllib.parse import quote

from optuna.storages import BaseStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalStorage
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import NullPool


def open_storage(location: str) -> BaseStorage:
    if location.endswith(".log"):
        Path(location).parent.mkdir(parents=True, exist_ok=True)
        return JournalStorage(JournalFileBackend(location))
    # With no pool, a process holds a connection only during a query: none is left idle, to be dropped or forked.
    engine_kwargs = {"poolclass": NullPool}
    try:
        return RDBStorage(location, engine_kwargs)
    except DBAPIError:  # of two commands that start together, both create the tables and one fails
        time.sleep(1)
        return RDBStorage(location, engine_kwargs)


def sqlite_url(path: Path) -> str:
    return f"sqlite:///{quote(path.resolve().as_posix(), safe='/:')}"
