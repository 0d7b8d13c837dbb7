"""Whatever a client puts into its sessions, the server keeps no more than its stated bound."""

import gc
import tracemalloc

import pandas as pd
import pytest

from tests.support.zeus_server import ZeusServer

BOUND = 128 * 2**20
BODIES = {
    "a long contract id": (20, {"contract_id": "x" * 15_000_000}),
    "many small objects": (4, {"conversation": [{"role": "user", "content": [{}] * 600_000}]}),
}


@pytest.mark.parametrize(("count", "body"), BODIES.values(), ids=BODIES)
def test_all_that_is_kept_counts(count, body):
    with ZeusServer({"t": pd.DataFrame({"a": [1]})}) as server:
        tracemalloc.start()
        try:
            for _ in range(count):
                assert server.http.post("/v2/session", json={"chat_request": {}, **body}).status_code == 201
            server.http.get("/readyz")
            gc.collect()
            kept = tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()
    assert kept < BOUND * 1.25  # The last request may still be held.
