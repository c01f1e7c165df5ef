"""Carries word of new pieces from the engine's thread to whoever waits on a stream."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ._extension import native
from ._requests import Request

# Nothing here takes a lock, because a forked child could inherit it held. Each operation on a set
# or a dict is atomic.


class News:
    """Which of one stream's requests have something new."""

    def __init__(self) -> None:
        self._places: set[int] = set()
        self._wakers: set[Callable[[], None]] = set()

    def post(self, place: int) -> None:
        self._places.add(place)
        for wake in self._wakers.copy():
            wake()

    def take(self) -> list[int]:
        places = self._places.copy()
        self._places.difference_update(places)
        return sorted(places)

    @contextmanager
    def calling(self, wake: Callable[[], None]) -> Iterator[None]:
        """Calls `wake`, from any thread, once there is news."""
        self._wakers.add(wake)
        try:
            if self._places:
                wake()
            yield
        finally:
            self._wakers.discard(wake)


class Courier:
    """One thread for all of an engine's streams. It ends when the engine closes."""

    def __init__(self, engine: native.Engine) -> None:
        self._engine = engine
        self._numbers = itertools.count()
        self._streams: weakref.WeakValueDictionary[int, News] = weakref.WeakValueDictionary()
        threading.Thread(target=self._deliver, name="paceline-streams", daemon=True).start()

    def watch(self, requests: Sequence[Request]) -> News:
        number = next(self._numbers)
        news = self._streams[number] = News()
        for place, request in enumerate(requests):
            request.handle.watch(number, place)
        # If the engine was closed just now, the thread may be gone. The reader will see the end.
        for place in range(len(requests)):
            news.post(place)
        return news

    def _deliver(self) -> None:
        while rings := self._engine.wait_for_news():
            for number, place in rings:
                if news := self._streams.get(number):
                    news.post(place)
