"""Headless Chromium, driven through the DevTools protocol on a pipe."""

import contextlib
import itertools
import json
import os
import signal
import subprocess

FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    # Its sandbox does not start as root.
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
    "--no-first-run",
    "--ignore-certificate-errors",
    "--log-level=3",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
NO_DESKTOP = {f"DBUS_{bus}_BUS_ADDRESS": "disabled:" for bus in ("SYSTEM", "SESSION")}


class Browser:
    def __init__(self, folder):
        # It reads commands from descriptor 3, and answers on 4.
        shell = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >&2', "chromium"]
        self._process = subprocess.Popen(
            [*shell, *FLAGS, f"--user-data-dir={folder}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"HOME": str(folder)} | NO_DESKTOP,
            process_group=0,
        )
        self._ids = itertools.count(1)
        self._unread = b""
        self.events = []

    def call(self, method, session=None, **params):
        command = {"id": next(self._ids), "method": method, "params": params}
        if session:
            command["sessionId"] = session
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != command["id"]:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._process.stdout.close()
        self._process.stdin.close()

    def _receive(self):
        while b"\0" not in self._unread:
            data = self._process.stdout.read1()
            assert data, "Chromium has ended, or is not installed"
            self._unread += data
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)


class Page:
    """A tab that shares no login with another."""

    def __init__(self, browser, url, width):
        self._browser = browser
        self._context = browser.call("Target.createBrowserContext")
        target = browser.call("Target.createTarget", url="about:blank", **self._context)
        self._session = browser.call("Target.attachToTarget", flatten=True, **target)["sessionId"]
        for domain in ("Log", "Network", "Runtime"):
            self.call(f"{domain}.enable")
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        navigated = self.call("Page.navigate", url=url)
        assert "errorText" not in navigated, navigated

    def call(self, method, **params):
        return self._browser.call(method, self._session, **params)

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def text(self, selector):
        """What a reader sees there."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.map(e => e.checkVisibility() ? e.innerText : '').join('')")

    def rows(self, section):
        """A table's rows by their keys, in order. Each has its cells' text by their headings."""
        found = self.evaluate(f"""[...document.querySelectorAll("{section} tbody")].map(row => [
            row.dataset.key,
            [...row.querySelectorAll("td")]
                .map(td => [td.dataset.label ?? "details", td.innerText]),
        ])""")
        return {key: dict(cells) for key, cells in found}

    def events(self, method):
        mine = (e for e in self._browser.events if e.get("sessionId") == self._session)
        return [event["params"] for event in mine if event["method"] == method]

    def close(self):
        self._browser.call("Target.disposeBrowserContext", **self._context)
