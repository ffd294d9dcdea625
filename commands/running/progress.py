"""A line for each job that ends and, in a terminal, a bar with what is running and the time left."""

import sys
import threading

from tqdm import tqdm


class Progress:
    def __init__(self, total: int) -> None:
        self.total = self.left = total
        self._running: dict[str, str | None] = {}
        self._lock = threading.RLock()
        layout = "{n}/{total} |{bar:20}| {elapsed} gone, {remaining} left{postfix}"
        self._bar = tqdm(total=total, bar_format=layout, smoothing=0, leave=False, disable=None)

    def running(self, server: str, job: str | None) -> None:
        self._running[server] = job

    def done(self, job: str, seconds: float, warning: str) -> None:
        self._ended(f"{job}  {seconds:.1f} s" + f"  Check it: {warning}" * bool(warning))

    def failed(self, job: str, reason: str) -> None:
        self._ended(f"{job}  FAILED: {reason}")

    def say(self, line: str) -> None:
        with self._lock:
            tqdm.write(" ".join(line.splitlines()))
            sys.stdout.flush()

    def refresh(self) -> None:
        self._bar.set_postfix_str(", ".join(filter(None, self._running.copy().values())))

    def close(self) -> None:
        self._bar.close()

    def _ended(self, line: str) -> None:
        with self._lock:
            self._bar.update()
            self.say(f"{self.total - self.left + 1:>{len(str(self.total))}}/{self.total} {line}")
            self.left -= 1
