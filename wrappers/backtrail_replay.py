"""Answers a tool from the recording during `backtrail replay`, so that it has no effect.

Copy this file into your project. Outside a replay, a wrapped tool is returned as it is.

    @tool
    @recorded
    def issue_refund(order_id: str, amount: float) -> dict: ...
"""

import functools
import inspect
import json
import os
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from typing import Any, TypeVar, cast

Tool = TypeVar("Tool", bound=Callable[..., Any])


class NotRecorded(RuntimeError):
    """The recording has no result for this call. The tool was not run."""


def recorded(tool: Tool, *, name: str | None = None, raises: type[Exception] = RuntimeError) -> Tool:
    """`name` is what the model calls the tool. A recorded failure is raised as `raises`."""
    if not os.environ.get("BACKTRAIL_REPLAY"):
        return tool

    def ask(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        answer = _post(name or tool.__name__, _arguments(tool, args, kwargs))
        if answer.get("raised"):
            raise raises(answer["error"])
        return answer

    @functools.wraps(tool)
    def plain(*args: Any, **kwargs: Any) -> Any:
        answer = ask(args, kwargs)
        return tool(*args, **kwargs) if answer.get("live") else answer["result"]

    @functools.wraps(tool)
    async def awaitable(*args: Any, **kwargs: Any) -> Any:
        answer = ask(args, kwargs)
        return await tool(*args, **kwargs) if answer.get("live") else answer["result"]

    return cast(Tool, awaitable if inspect.iscoroutinefunction(tool) else plain)


def _arguments(tool: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes:
    """What a framework injects, such as a context, is not the model's and is sent as null."""
    signature = inspect.signature(tool)
    given = signature.bind(*args, **kwargs).arguments
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            given.update(given.pop(parameter.name, {}))

    def as_json(value: Any) -> Any:
        return (
            value.model_dump(mode="json", exclude_unset=True)
            if hasattr(value, "model_dump")
            else getattr(value, "value", None)
        )

    return json.dumps(given, default=as_json).encode()


def _post(name: str, arguments: bytes) -> Any:
    url = f"{os.environ['BACKTRAIL_REPLAY_URL']}/tools/{urllib.parse.quote(name, safe='')}"
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with without_proxy.open(url, arguments) as response:
            return json.load(response)
    except urllib.error.HTTPError as refusal:
        raise NotRecorded(json.load(refusal)["error"]) from None
