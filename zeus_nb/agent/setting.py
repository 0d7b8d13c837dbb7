"""All that stays fixed while one question is worked on."""

from dataclasses import dataclass
from typing import Literal

from zeus_nb.agent.events import Audience
from zeus_nb.agent.hooks import Hooks
from zeus_nb.agent.steering import Steering
from zeus_nb.sources.base import Exchange
from zeus_nb.sql import Limits
from zeus_nb.zeus.protocol.catalog import Catalog

Share = Literal["rows", "schema"]
Permission = Literal["deny", "ask", "safe", "full"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Setting:
    audience: Audience
    exchange: Exchange
    catalog: Catalog | None
    """A Zeus server's catalog. Local data is reached by SQL, and needs none."""
    steering: Steering
    share: Share
    permission: Permission
    cheap: bool
    hooks: tuple[Hooks, ...]
    limits: Limits
    output_schema: object
    connection_code: str
    """Python that binds `z` to this source."""

    @property
    def shares_rows(self) -> bool:
        return self.share == "rows"
