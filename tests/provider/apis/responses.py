"""OpenAI Responses, with the state that it keeps: items, earlier responses and conversations."""

import json
from collections.abc import Iterator

from provider.apis.base import StreamingApi, TextPiece, halves
from provider.apis.openai import (
    CREATED_AT,
    EFFORTS,
    MAX_TOOL_NAME_LENGTH,
    SHARED_FIELDS,
    OpenAiApi,
    require_image,
)
from provider.apis.rules import require, require_known_fields, require_tool_name
from provider.request import Request
from provider.script import Answer, Ending
from provider.values import Json, objects_in

OWN_FIELDS = """
    background context_management conversation include input instructions max_output_tokens
    max_tool_calls previous_response_id prompt reasoning text truncation
"""

# By an item's type, the fields that are empty when the item first appears in a stream.
EMPTY_AT_FIRST: dict[str, Json] = {"message": {"content": []}, "function_call": {"arguments": ""}}


class Responses(OpenAiApi, StreamingApi):
    def __init__(self) -> None:
        #: The items of each conversation. A test creates one by adding an empty list.
        self.conversations: dict[str, list[Json]] = {}
        self._histories_by_response: dict[str, list[Json]] = {}
        self._stored_items: dict[str, Json] = {}
        self._encrypted_by_item: dict[str, str] = {}

    def accept(self, request: Request, key: str) -> None:
        self.admit(request, key)
        body = request.body
        require_known_fields(body, SHARED_FIELDS + OWN_FIELDS)
        reasoning = body.get("reasoning") or {}
        require(reasoning.get("effort") in EFFORTS, "bad reasoning.effort")
        for tool in body.get("tools") or []:
            if tool["type"] in ("function", "custom"):
                require_tool_name(tool.get("name"), MAX_TOOL_NAME_LENGTH)

        sent_items = body["input"]
        if isinstance(sent_items, str):
            sent_items = [{"role": "user", "content": sent_items}]
        for image in objects_in(sent_items, of_type="input_image"):
            require_image(image.get("image_url") or "")

        items = self._earlier_items(body) + [self._in_full(item) for item in sent_items]
        require_calls_and_outputs_match(items)
        request.context = items
        request.results = [item for item in items if is_output(item)]

    def _earlier_items(self, body: Json) -> list[Json]:
        conversation = conversation_of(body)
        previous = body.get("previous_response_id")
        if conversation:
            require(not previous, "conversation and previous_response_id exclude each other")
            require(conversation in self.conversations, f"no conversation {conversation}", 404)
            return self.conversations[conversation]
        if previous:
            require(previous in self._histories_by_response, f"no stored response {previous}")
            return self._histories_by_response[previous]
        return []

    def _in_full(self, item: Json) -> Json:
        """The item itself, or the stored one that it stands for."""
        if item.get("type") == "item_reference":
            return self._stored_item(item["id"])
        if item.get("type") != "reasoning":
            return item

        require(item.get("id") and "summary" in item, "a reasoning item needs its id and summary")
        if not item.get("encrypted_content"):
            return self._stored_item(item["id"])
        require(
            item["encrypted_content"] == self._encrypted_by_item.get(item["id"]),
            f"the encrypted content was not issued for item {item['id']}",
        )
        return item

    def _stored_item(self, item_id: str) -> Json:
        require(item_id in self._stored_items, f"no stored item {item_id}", 404)
        return self._stored_items[item_id]

    def answer(self, request: Request, answer: Answer, number: int) -> Json:
        body = request.body
        response_id = f"resp_{number}"
        output = self._output(answer, number)
        conversation = conversation_of(body)
        if conversation:
            self.conversations[conversation] = request.context + output
        if body.get("store") is not False:
            self._histories_by_response[response_id] = request.context + output
            self._stored_items |= {item["id"]: item for item in output}

        is_cut = answer.ending is Ending.CUT
        return {
            "id": response_id,
            "object": "response",
            "created_at": CREATED_AT,
            "status": answer.status or status_of(answer),
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "error": None,
            "model": request.model,
            "instructions": body.get("instructions"),
            "previous_response_id": body.get("previous_response_id"),
            "conversation": {"id": conversation} if conversation else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": body.get("tool_choice", "auto"),
            "tools": body.get("tools", []),
            "usage": {
                "input_tokens": answer.input_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": answer.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": answer.total_tokens,
            },
        }

    def _output(self, answer: Answer, number: int) -> list[Json]:
        items: list[Json] = []
        if answer.thinking:
            items.append(self._reasoning_item(answer.thinking, number))
        items += answer.native
        if answer.sources:
            items.append(web_search_item(number))
        if answer.text:
            items.append(message_item(answer, number))
        return items + call_items(answer, number)

    def _reasoning_item(self, thinking: str, number: int) -> Json:
        item_id = f"rs_0a{number}f"
        self._encrypted_by_item[item_id] = f"gAAAAABsealed{number}"
        return {
            "id": item_id,
            "type": "reasoning",
            "summary": [{"type": "summary_text", "text": thinking}],
            "encrypted_content": self._encrypted_by_item[item_id],
        }

    def events(self, request: Request, response: Json) -> Iterator[Json]:
        for number, (kind, fields) in enumerate(steps_of(response)):
            event = {"type": f"response.{kind}", "sequence_number": number, **fields}
            yield TextPiece(event) if kind == "output_text.delta" else event


def conversation_of(body: Json) -> str | None:
    conversation = body.get("conversation")
    if isinstance(conversation, dict):
        return str(conversation["id"])
    return str(conversation) if conversation else None


def is_output(item: Json) -> bool:
    return "call_id" in item and bool(item["type"].endswith("_output"))


def require_calls_and_outputs_match(items: list[Json]) -> None:
    calls = set()
    answered = set()
    for item in items:
        if is_output(item):
            answered.add((item["type"].removesuffix("_output"), item["call_id"]))
        elif "call_id" in item and item["type"].endswith("_call"):
            calls.add((item["type"], item["call_id"]))
    require(calls <= answered, f"no output for {sorted(calls - answered)}")
    require(answered <= calls, f"no call for the output of {sorted(answered - calls)}")


def status_of(answer: Answer) -> str:
    return "incomplete" if answer.ending is Ending.CUT else "completed"


def web_search_item(number: int) -> Json:
    return {
        "id": f"ws_0a{number}f",
        "type": "web_search_call",
        "status": "completed",
        "action": {"type": "search", "query": "news"},
    }


def message_item(answer: Answer, number: int) -> Json:
    return {
        "id": f"msg_0a{number}f",
        "type": "message",
        "status": status_of(answer),
        "role": "assistant",
        "content": [text_part(answer)],
    }


def text_part(answer: Answer) -> Json:
    if answer.ending is Ending.REFUSED:
        return {"type": "refusal", "refusal": answer.text}
    citations = [
        {
            "type": "url_citation",
            "title": source.title,
            "url": source.url,
            "start_index": 0,
            "end_index": len(answer.text),
        }
        for source in answer.sources
    ]
    return {"type": "output_text", "text": answer.text, "annotations": citations, "logprobs": []}


def call_items(answer: Answer, number: int) -> list[Json]:
    return [
        {
            "id": f"fc_0a{number}f{index}",
            "type": "function_call",
            "status": status_of(answer),
            "call_id": f"call_{number}_{index}",
            "name": call.name,
            "arguments": json.dumps(call.arguments),
        }
        for index, call in enumerate(answer.calls)
    ]


def steps_of(response: Json) -> Iterator[tuple[str, Json]]:
    """The kind and the fields of each event."""
    opening: Json = {**response, "status": "in_progress", "output": [], "usage": None}
    yield "created", {"response": opening}
    for index, item in enumerate(response["output"]):
        empty_item = item | EMPTY_AT_FIRST.get(item["type"], {})
        yield "output_item.added", {"output_index": index, "item": empty_item}

        place = {"output_index": index, "item_id": item["id"]}
        for content_index, part in enumerate(item.get("content", [])):
            yield from steps_of_part(part, {**place, "content_index": content_index})
        if item["type"] == "function_call":
            yield from steps_of_call(item, place)

        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}


def steps_of_part(part: Json, place: Json) -> Iterator[tuple[str, Json]]:
    field = "text" if "text" in part else "refusal"
    yield "content_part.added", {**place, "part": {**part, field: ""}}
    for piece in halves(part[field]):
        yield f"{part['type']}.delta", {**place, "delta": piece}
    yield f"{part['type']}.done", {**place, field: part[field]}
    yield "content_part.done", {**place, "part": part}


def steps_of_call(call: Json, place: Json) -> Iterator[tuple[str, Json]]:
    for piece in halves(call["arguments"]):
        yield "function_call_arguments.delta", {**place, "delta": piece}
    whole = {"name": call["name"], "arguments": call["arguments"]}
    yield "function_call_arguments.done", {**place, **whole}
