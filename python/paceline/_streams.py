"""Answers as they come."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

from ._loaded import LoadedModel
from ._news import Courier
from ._requests import WAIT_MILLISECONDS, Request
from .outputs import Piece, RequestOutput

_Item = TypeVar("_Item")
_Self = TypeVar("_Self", bound="_Pieces[Any]")


class _Pieces(Generic[_Item]):
    def __init__(self, model: LoadedModel, courier: Courier, requests: Sequence[Request]) -> None:
        self._model = model  # Keeps the engine open.
        self._requests = requests
        self._unended = set(range(len(requests)))
        self._ready: deque[_Item] = deque()
        try:
            self._news = courier.watch(requests)
        except BaseException:  # A traceback that is kept would keep the requests running.
            for request in requests:
                request.handle.cancel()
            raise

    def cancel(self) -> None:
        """Ends the requests soon. The pieces that are left can still be read."""
        for place, request in enumerate(self._requests):
            request.handle.cancel()
            self._news.post(place)  # Ctrl-C may have cut short the reading of earlier news.

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def __iter__(self: _Self) -> _Self:
        return self

    def __aiter__(self: _Self) -> _Self:
        return self

    def __next__(self) -> _Item:
        try:
            while self._must_wait():
                arrived = threading.Event()
                with self._news.calling(arrived.set):
                    arrived.wait(WAIT_MILLISECONDS / 1000)
            if self._ready:
                return self._ready.popleft()
        except BaseException:
            self.cancel()
            raise
        raise StopIteration

    async def __anext__(self) -> _Item:
        import asyncio  # Slow to import, and whoever gets here has done so.

        loop, arrived = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(arrived.set)

        try:
            await asyncio.sleep(0)  # A fast engine must not starve the loop's other tasks.
            while self._must_wait():
                arrived.clear()
                with self._news.calling(wake):
                    await arrived.wait()
            if self._ready:
                return self._ready.popleft()
        except BaseException:
            self.cancel()
            raise
        raise StopAsyncIteration

    def _must_wait(self) -> bool:
        self._model._engine.check_process()
        if not self._ready:
            for place in self._news.take():
                request = self._requests[place]
                # Asked first, so that no piece can come after the last read.
                if request.handle.has_ended():
                    self._unended.discard(place)
                self._ready.extend(self._item(place, piece) for piece in request.read())
        return bool(self._unended) and not self._ready

    def _item(self, place: int, piece: Piece) -> _Item:
        raise NotImplementedError

    def _results(self) -> list[RequestOutput]:
        try:
            return [request.result() for request in self._requests]
        except BaseException:
            self.cancel()
            raise


class Stream(_Pieces[Piece]):
    """One request's pieces, for `for` or `async for`. It has one reader at a time.

    The request is cancelled when the stream is dropped, when a `with` block on it ends, and when
    a wait for it is interrupted.
    """

    def result(self) -> RequestOutput:
        """Waits for the end. The result is whole, whatever has been read."""
        return self._results()[0]

    def _item(self, place: int, piece: Piece) -> Piece:
        return piece


class MultiStream(_Pieces[tuple[int, Piece]]):
    """As `Stream`, over many prompts. It yields a prompt's index and a piece."""

    def results(self) -> list[RequestOutput]:
        """Waits for the end of all. The results are whole, and in the prompts' order."""
        return self._results()

    def _item(self, place: int, piece: Piece) -> tuple[int, Piece]:
        return place, piece
