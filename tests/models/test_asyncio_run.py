import asyncio
import subprocess
import sys

from jupyter_client.manager import run_kernel

from tests.support.model_server import ModelServer
from zeus_nb.client.bridge import allow_asyncio_run

SCRIPT = """
import asyncio, httpx
async def main():
    async with httpx.AsyncClient(trust_env=False) as http:
        await asyncio.sleep(0.05)
        return (await http.get({url!r} + "/models")).status_code
"""


def run_all(kernel, cells):
    """As JupyterLab does it: every cell is sent before the first has ended."""
    last = [kernel.execute(cell) for cell in cells][-1]
    printed = ""
    while True:
        message = kernel.get_iopub_msg(timeout=60)
        content = message["content"]
        printed += content.get("text") or content.get("evalue") or ""
        if content.get("execution_state") == "idle" and message["parent_header"].get("msg_id") == last:
            return printed


def test_a_pasted_script_runs_in_a_kernel_and_run_all_goes_on():
    with ModelServer() as server:
        cells = [
            SCRIPT.format(url=server.url),
            "try:\n    asyncio.run(unused := main())\nexcept RuntimeError:\n    unused.close()\n    print('refused')",
            "from zeus_nb.client.bridge import allow_asyncio_run\nallow_asyncio_run()\nallow_asyncio_run()",
        ]
        queued = ["print(asyncio.run(main()))", "print(await main())", "print(asyncio.run(main()))", "print('end')"]
        with run_kernel() as kernel:
            printed = run_all(kernel, cells + queued)
    assert printed.split() == ["refused", "200", "200", "200", "end"]


def test_the_loop_survives_a_nested_run_in_the_pass_that_patched_it():
    code = """
import asyncio
from zeus_nb.client.bridge import allow_asyncio_run
async def cell():
    allow_asyncio_run()
    asyncio.run(asyncio.sleep(0))
    await asyncio.sleep(0)
async def other():
    pass
async def kernel():
    await asyncio.gather(cell(), *(other() for _ in range(50)))
    print("alive")
asyncio.new_event_loop().run_until_complete(kernel())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "alive"


def test_it_changes_nothing_where_no_loop_runs():
    before = asyncio.run
    allow_asyncio_run()
    assert asyncio.run is before
