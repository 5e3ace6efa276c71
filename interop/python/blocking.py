"""Gives the async SDK the face of the sync one, so that each test is written once and runs on both."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

_ASYNC_MODULES = ("azure.servicebus.aio", "azure.eventhub.aio", "azure.core.async_paging")


@contextmanager
def running_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """The loop has its own thread, so the SDK's background tasks go on between a test's calls."""
    with asyncio.Runner() as runner:  # cancels the tasks that the SDK leaves behind
        loop = runner.get_loop()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield loop
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()


class Blocking:
    """Runs each call of an async SDK object on the loop, and waits for its result."""

    def __init__(self, target: Any, loop: asyncio.AbstractEventLoop) -> None:
        self._target = target
        self._loop = loop

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._target, name)
        if callable(member):
            return lambda *args, **kwargs: self._run(member, *args, **kwargs)
        return self._wrap(member)

    def __enter__(self) -> Any:
        return self._run(self._target.__aenter__)

    def __exit__(self, *exception: object) -> None:
        self._run(self._target.__aexit__, *exception)

    def __iter__(self) -> Iterator[Any]:
        items = aiter(self._target)
        while (item := self._run(anext, items, None)) is not None:
            yield item

    def begin(self, name: str, **kwargs: Any) -> Future[Any]:
        """Starts a call that does not return by itself."""
        return asyncio.run_coroutine_threadsafe(getattr(self._target, name)(**kwargs), self._loop)

    def _run(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        async def call() -> Any:
            result = function(*map(_unwrap, args), **{name: _unwrap(value) for name, value in kwargs.items()})
            return await result if inspect.isawaitable(result) else result

        return self._wrap(asyncio.run_coroutine_threadsafe(call(), self._loop).result())

    def _wrap(self, value: Any) -> Any:
        is_async = type(value).__module__.startswith(_ASYNC_MODULES)
        return Blocking(value, self._loop) if is_async else value


def _unwrap(value: Any) -> Any:
    return value._target if isinstance(value, Blocking) else value
