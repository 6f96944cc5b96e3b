"""The one kernel that the server runs: named on its command line, and run again when one of its files is saved."""

import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from explorer.jobs import Superseded, cause_of, now_and_then
from explorer.links import Setup
from explorer.state import Store, examined
from explorer.versions import VERSIONS, Version, with_what_fits
from sim import Result
from sim.kernels.loading import files_of, paths_to_watch, reloaded
from sim.lang.config import Config
from sim.support.progress import stop_if_asked, stoppable

_POLL = 0.1  # seconds. Unlike the system's notifications, polling works on network and container mounts

Stamp = tuple[int, ...] | None  # None while there is no such file


class Saved(NamedTuple):
    """The file's state after a save."""

    start: Setup  # of the newest good version
    result: Result | None = None  # of `start`
    error: str = ""  # of a later save


class KernelFile:
    """A save is good if it loads, and runs with the command line's constants, which are `given`."""

    def __init__(self, start: Setup, given: Mapping[str, object]) -> None:
        self._label, self._given, self._count = f"Reloading {start.config.kernel}", given, 0
        self._paths = paths_to_watch(start.config)  # of the newest version that loaded, even if it does not build
        self.saved = Saved(start)
        self._tabs: list[Callable[[], None]] = []
        self._loading: tuple[bool, float | None] = False, None  # whether it is, and the share that is done
        self._number(start.config)

    def start_watching(self) -> None:
        threading.Thread(target=self._watch, name=self._label, daemon=True).start()

    def tell(self, store: Store) -> Callable[[], None]:
        """Keep a browser tab's store on the newest version. Returns what ends that."""

        def catch_up() -> None:
            (is_loading, share), saved = self._loading, self.saved
            if is_loading:
                store.jobs.announce(self._label, share)
            else:
                store.jobs.cancel(self._label)
            if saved.start != store.start:
                store.reload(saved.start, saved.result)
            store.param.update(broken_save=saved.error, reloading=is_loading)

        self._tabs.append(listener := store.jobs.for_threads(catch_up))
        catch_up()
        return lambda: self._tabs.remove(listener)

    def reload(self) -> bool:
        """Blocks for as long as the user's code runs. False if a newer save ends it, which must then be loaded."""
        stamps = self._stamps()

        def stop_if_saved_again() -> None:
            if not self._stamps().items() <= stamps.items():
                raise Superseded

        self._set_loading(True)
        try:
            with stoppable(stop_if_saved_again):
                self.saved = self._loaded()
            stop_if_saved_again()
        except Superseded:
            return False
        self._set_loading(False)
        return True

    def _set_loading(self, is_loading: bool, share: float | None = None) -> None:
        self._loading = is_loading, share
        for listener in list(self._tabs):
            listener()

    def _loaded(self) -> Saved:
        before, chip = self.saved.start
        try:
            start = Setup(with_what_fits(reloaded(before)(), self._given)[0], chip)
            self._paths = paths_to_watch(start.config)
            stop_if_asked()  # a file that is new to the list may have been saved since it was read
            if start.config == before and self.saved.result:
                return self.saved._replace(error="")
            result = examined(start, progress=now_and_then(lambda share: self._set_loading(True, share)))
        except Exception as error:
            return self.saved._replace(error=cause_of(error, self._label))
        if start.config != before:
            self._number(start.config)
        return Saved(start, result)

    def _number(self, config: Config) -> None:
        self._count += 1
        VERSIONS[type(config)] = Version(self._count, time.strftime("%H:%M:%S"), config.as_dict())

    def _watch(self) -> None:
        """By path, for editors that save by rename. A stamp must hold still, or half a file might be read."""
        loaded = last = self._stamps()
        if not all(_holds(path, text) for path, text in files_of(self.saved.start.config).items()):
            loaded = {}  # saved while the server started
        while True:
            time.sleep(_POLL)
            if (now := self._stamps()) == last != loaded:
                loaded = {path: now[path] for path in self._paths} if self.reload() else {}
            last = now

    def _stamps(self) -> dict[str, Stamp]:
        return {path: _stamp(path) for path in self._paths}


def _stamp(path: str) -> Stamp:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _holds(path: str, text: bytes) -> bool:
    try:
        return Path(path).read_bytes() == text
    except OSError:
        return False
