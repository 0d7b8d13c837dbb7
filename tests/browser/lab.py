"""A real JupyterLab on loopback, driven through its own menus as a user would."""

import json
import os
import re
import secrets
import subprocess
import sys
import time

import nbformat

SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    # Cells that are off the screen must be in the page too.
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
}


def offline_page(browser, allowed, refused, **options):
    """A page that can load only addresses that start with `allowed`. Any other is added to `refused`."""

    def refuse(route):
        refused.append(route.request.url)
        route.abort()

    page = browser.new_page(viewport={"width": 1280, "height": 1000}, **options)
    page.set_default_timeout(60_000)
    page.route(re.compile(f"^(?!{re.escape(allowed)})"), refuse)
    return page


class Lab:
    def __init__(self, browser, folder):
        self.browser = browser
        self.folder = folder
        self.refused = []
        self._token = secrets.token_hex()
        self._home = folder / ".jupyter"
        for plugin, values in SETTINGS.items():
            path = self._home / "lab/user-settings" / f"{plugin.replace(':', '/')}.jupyterlab-settings"
            path.parent.mkdir(parents=True)
            path.write_text(json.dumps(values))
        private = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("ZEUS_")}
        environment |= dict.fromkeys((*private, "ZEUS_NB_HOME", "ZEUS_CLIENT_CONFIG_DIR"), str(self._home))
        command = [
            *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
            "--LabApp.news_url=None",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
        ]
        with (self._home / "log").open("w") as log:
            self._process = subprocess.Popen(
                command, cwd=folder, env=environment | {"JUPYTER_TOKEN": self._token}, stdout=log, stderr=log
            )

    def wait_until_up(self):
        # The server writes this page after the file that holds its address.
        while not list(self._home.glob("jpserver-*-open.html")):
            assert self._process.poll() is None, (self._home / "log").read_text()
            time.sleep(0.1)
        self.url = json.loads(next(self._home.glob("jpserver-*.json")).read_text())["url"]

    def open(self, name, cells, **options):
        """Write a notebook, and open it in a new page."""
        path = self.folder / f"{name}.ipynb"
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        written = [nbformat.v4.new_code_cell(cell) for cell in cells]
        nbformat.write(nbformat.v4.new_notebook(cells=written, metadata=kernel), path)
        page = offline_page(self.browser, self.url, self.refused, **options)
        page.goto(f"{self.url}lab/workspaces/{name}/tree/{path.name}?reset&token={self._token}")
        page.get_by_text("(ipykernel) | Idle").wait_for()
        return Notebook(page, path)

    def stop(self):
        self._process.terminate()
        try:
            self._process.wait(30)
        except subprocess.TimeoutExpired:
            self._process.kill()


class Notebook:
    def __init__(self, page, path):
        self.page = page
        self.path = path
        self.panel = page.locator(".jp-NotebookPanel").first
        self.cells = self.panel.locator(".jp-CodeCell")

    def output(self, index):
        return self.cells.nth(index).locator(".jp-OutputArea").first

    def choose(self, menu, *items):
        self.page.get_by_role("menuitem", name=menu, exact=True).click()
        for item in items:
            self.page.locator(".lm-Menu-itemLabel").get_by_text(item, exact=True).click()

    def run_new_cell(self, source):
        """Type a cell at the end of the notebook and run it. Gives its output."""
        index = self.cells.count()
        self.panel.locator(".jp-Notebook-footer").dispatch_event("click")
        editor = self.cells.nth(index).locator(".cm-content")
        editor.fill(source)
        editor.press("Control+Enter")
        return self.output(index)

    def switch_to(self, name):
        """Bring a file of the same folder to the front. Gives its panel."""
        self.page.locator(".jp-DirListing-item", has_text=name).dblclick()
        tab = self.page.locator(".lm-TabBar-tab.jp-mod-current", has_text=name)
        return self.page.locator(f'[id="{tab.get_attribute("data-id")}"]')

    def save(self):
        """Save, and give the notebook as it is on disk."""
        with self.page.expect_response(lambda reply: reply.request.method == "PUT" and "/api/contents/" in reply.url):
            self.choose("File", "Save Notebook")
        return nbformat.read(self.path, as_version=4)
