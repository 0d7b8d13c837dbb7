"""What `connect` returns."""

from __future__ import annotations

import os
import threading
import uuid
from collections.abc import Coroutine, Mapping
from concurrent.futures import Future
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from zeus_nb.agent.options import AskOptions, Options, check_question, shows_options
from zeus_nb.client import bridge
from zeus_nb.client.aio import AsyncClient
from zeus_nb.client.bridge import blocking
from zeus_nb.client.run import wait_with_status
from zeus_nb.core.json_values import digest_of
from zeus_nb.errors import ConfigError
from zeus_nb.sources.base import Source

if TYPE_CHECKING:
    from zeus_nb.client.answer import Answer
    from zeus_nb.client.run import Run
    from zeus_nb.client.session import Session, Sessions
    from zeus_nb.core.schema import Schema
    from zeus_nb.models.base import LanguageModel
    from zeus_nb.notebook.grid import Grid
    from zeus_nb.notebook.typeahead import Typeahead
    from zeus_nb.store.turns import SourceKey
    from zeus_nb.zeus.protocol.catalog import Catalog

T = TypeVar("T")


def _fingerprints(source: Source) -> frozenset[tuple[str, str]]:
    return frozenset((digest_of(one.exact), digest_of(one.content or one.exact)) for one in source.id)


class Client:
    """A connection to local data or to a Zeus server. Any thread may use it."""

    def __init__(self, source: Source, options: Options, recipe: str | None = None) -> None:
        self.options = options
        self.recipe = recipe
        """Python that connects to the same data in a new process, where that can be written."""
        self.aio = AsyncClient(self)
        self.runs: set[Run] = set()
        """The runs in progress."""
        self.last_run: Run | None = None
        """The latest question, however it was asked."""
        self.unfinished: dict[str, tuple[int, dict[str, Any]]] = {}
        """By session: its unfinished turn, and the options that were that question's own, objects included."""
        self.closed = False
        self._folder = os.stat(os.curdir)  # noqa: PTH116 - unlike a path, it can be had of a deleted folder
        self._source = source
        self._known_inputs = _fingerprints(source)
        self.id = f"{digest_of(sorted(self._known_inputs))[:6]}-{uuid.uuid4().hex[:4]}"
        """Its first part stands for what was connected, and its second for this connection."""
        self._submissions: dict[str, Run] = {}
        self._submitting = threading.Lock()

    @property
    def source(self) -> Source:
        if self.closed:
            raise ConfigError("This connection is closed. Connect again.")
        return self._source

    @property
    def source_key(self) -> SourceKey:
        """What its conversations are about. Adding data ends none of them."""
        from zeus_nb.store.turns import SourceKey

        inputs = _fingerprints(self._source)
        self._known_inputs |= inputs
        return SourceKey(self._source.label, inputs, self._known_inputs)

    @property
    def code(self) -> str:
        """Python that gives this connection. The recipe's paths hold only in the folder where they were typed."""
        moved = not os.path.samestat(self._folder, os.stat(os.curdir))  # noqa: PTH116
        return self.recipe if self.recipe and not moved else f"zn.current({self.source.label!r}, id={self.id!r})"

    @property
    def model(self) -> LanguageModel | None:
        """The model that answers, or None for the built-in planner. It can be set."""
        return self.options.model

    @model.setter
    def model(self, model: LanguageModel | str | None) -> None:
        self.options = self.options.updated({"model": model})

    @property
    def schema(self) -> Schema:
        return bridge.wait(self.aio.schema)

    @property
    def catalog(self) -> Catalog:
        return bridge.wait(self.aio.catalog)

    @cached_property
    def sessions(self) -> Sessions:
        from zeus_nb.client.session import Sessions

        return Sessions(self)

    @shows_options
    def ask(
        self,
        question: str,
        *,
        session: Session | str | None = None,
        submission_key: str | None = None,
        **options: Unpack[AskOptions],
    ) -> Answer:
        """Answer a question. An option that is left out is the connection's. `session` continues a conversation."""
        bridge.refuse_to_block_the_loop()
        return wait_with_status(self.submit(question, session=session, submission_key=submission_key, **options))

    @shows_options
    def submit(
        self,
        question: str,
        *,
        session: Session | str | None = None,
        submission_key: str | None = None,
        **options: Unpack[AskOptions],
    ) -> Run:
        """Start on a question and return at once. The same `submission_key` gives the same Run."""
        with self._submitting:
            if submission_key in self._submissions:
                return self._submissions[submission_key]
            self.check(question, options)
            run = self.sessions.continuing(session).submit(question, **options)
            if submission_key is not None:
                self._submissions[submission_key] = run
            return run

    def why(self, measure: str, period: object = None, against: object = None, **more: Any) -> Answer:
        """Which segments account for a measure's change from `against` to `period`. No model is called.

        It also takes `by`, `where`, `table`, `time`, `session` and the options of `ask`.
        """
        bridge.refuse_to_block_the_loop()
        return wait_with_status(self.submit_why(measure, period, against, **more))

    def submit_why(
        self,
        measure: str,
        period: object = None,
        against: object = None,
        *,
        session: Session | str | None = None,
        **more: Any,
    ) -> Run:
        """Start on `why` and return at once."""
        from zeus_nb.planner.why import WhyChooser, WhyQuestion

        self.require_tables("why")
        named = {name: more.pop(name, None) for name in ("by", "where", "table", "time")}
        question = WhyQuestion.read({"measure": measure, "period": period, "against": against, **named})
        self.check(str(question), more)
        return self.sessions.continuing(session).start(str(question), more, chooser=WhyChooser(question))

    def require_tables(self, method: str) -> None:
        if not self.source.backend.tables:
            raise ConfigError(
                f"{method} needs SQL, which a Zeus server does not run. "
                f"Fetch the rows with a verb, and then use zn.connect(df).{method}(...)."
            )

    def check(self, question: str, options: Mapping[str, Any]) -> None:
        """Raise if a question or its options are at fault, before a session is made for it."""
        check_question(question)
        self.options.updated(options)

    def typeahead(self, entity_type: str | None = None, *, limit: int = 8) -> Typeahead:
        """A search box for a notebook."""
        from zeus_nb.notebook.typeahead import Typeahead

        return Typeahead(self, entity_type, limit)

    def explore(self, table: object = None) -> Grid:
        """A grid that sorts, filters and searches a table, by its name, or a DataFrame. Its `df` has the rows."""
        from zeus_nb.notebook.grid import grid_of

        return grid_of(self, table)

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Run a coroutine of `aio` without waiting for it, as a widget's callback must."""
        return bridge.start(work)

    ask_many = blocking(AsyncClient.ask_many)
    sql = blocking(AsyncClient.sql)
    questions = blocking(AsyncClient.questions)
    profile = blocking(AsyncClient.profile)
    call = blocking(AsyncClient.call)
    describe = blocking(AsyncClient.describe)
    explain = blocking(AsyncClient.explain)
    get = blocking(AsyncClient.get)
    find = blocking(AsyncClient.find)
    search = blocking(AsyncClient.search)
    traverse = blocking(AsyncClient.traverse)
    order = blocking(AsyncClient.order)
    enrich = blocking(AsyncClient.enrich)
    project = blocking(AsyncClient.project)
    analyze = blocking(AsyncClient.analyze)
    pipeline = blocking(AsyncClient.pipeline)
    suggest = blocking(AsyncClient.suggest)
    add = blocking(AsyncClient.add)
    sync = blocking(AsyncClient.sync)
    remember = blocking(AsyncClient.remember)
    flush = blocking(AsyncClient.flush)
    close = blocking(AsyncClient.close)
    set = blocking(AsyncClient.set)

    def release(self) -> Source:
        """Take no more work, and hand over the source to be closed."""
        self.closed = True
        return self._source

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aio.close()

    def __repr__(self) -> str:
        answerer = "closed" if self.closed else self.model.name if self.model else "built-in planner"
        return f"<Client: {self._source.label}, {answerer}>"
