"""A real terminal: a shell under tmux, on a server of its own."""

import shlex
import subprocess
import time


class Terminal:
    def __init__(self, folder, *command, **variables):
        self.folder = folder
        settings = [f"{name}={value}" for name, value in {"HOME": folder, **variables}.items()]
        start = shlex.join(map(str, ["env", "-u", "XDG_STATE_HOME", *settings, *command]))
        self._tmux("new-session", "-d", "-x", 100, "-y", 50, "-c", folder, start)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._tmux("kill-server")

    def _tmux(self, *words, stdin=b""):
        # A socket's path may have only about 100 bytes, so it is relative.
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "tmux.socket", *map(str, words)]
        done = subprocess.run(
            command, input=stdin, capture_output=True, check=True, cwd=self.folder
        )
        return done.stdout.decode()

    def press(self, *keys):
        self._tmux("send-keys", *keys)

    def type(self, text):
        self.press("-l", "--", text)

    def paste(self, text, marked=True):
        self._tmux("load-buffer", "-", stdin=text.encode())
        self._tmux("paste-buffer", *["-p"] * marked)

    def screen(self, styled=False):
        """With all that has scrolled off it, and with wrapped lines joined."""
        lines = self._tmux("capture-pane", "-p", "-J", "-S", "-", *["-e"] * styled).splitlines()
        return "\n".join(line.rstrip() for line in lines).rstrip()

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition(screen := self.screen()):
            assert time.monotonic() < deadline, f"it never happened:\n{screen[-3000:]}"
            time.sleep(0.01)
        return screen

    def wait_for_ending(self, ending):
        return self.wait_until(lambda screen: screen.endswith(ending))
