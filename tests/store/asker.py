"""A process that asks questions in one session, for tests of a shared or a killed store."""

import os
import signal
import sys

import zeus_nb as zn
from tests.support.shop import orders

url, session, questions, fatal_cursor = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
client = zn.connect({"orders": orders()}, model=zn.Model("scripted", base_url=url), replay=False)


def die_there(event):
    if event.cursor == fatal_cursor:
        os.kill(os.getpid(), signal.SIGKILL)


for number in range(1, questions + 1):
    client.ask(f"Question {number}?", session=session, on_event=die_there if number == questions else None)
