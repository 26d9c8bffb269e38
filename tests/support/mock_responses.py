"""OpenAI's Responses API, for `MockModel`."""

import json


def as_chat(body):
    """The request, with `messages` as Chat Completions would have them."""
    items = body["input"]
    messages = [{"role": "system", "content": body.get("instructions")}]
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if item.get("type") == "function_call":
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant"})
            messages[-1].setdefault("tool_calls", []).append({"id": item["call_id"]})
        elif item.get("type") == "function_call_output":
            result = {"tool_call_id": item["call_id"], "content": item["output"]}
            messages.append({"role": "tool", **result})
        elif "role" in item:
            messages.append(dict(item))
    return body | {"messages": messages}


def responses(id, body, reply, uses, tokens):
    head = {"id": id, "object": "response", "created_at": 1, "model": body["model"], "output": []}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    events = [{"type": "response.created", "response": head | {"status": "in_progress"}}]
    items = []

    def add(item, opening, *deltas):
        place = {"output_index": len(items)}
        items.append(item := item | {"status": "completed"})
        events.append({"type": "response.output_item.added", "item": item | opening, **place})
        events.extend(delta | place | {"item_id": item["id"]} for delta in deltas)
        events.append({"type": "response.output_item.done", "item": item, **place})

    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        opened = {"type": "response.content_part.added", "part": part | {"text": ""}}
        delta = {"type": "response.output_text.delta", "logprobs": []}
        halves = [delta | {"delta": half} for half in (reply.text[:3], reply.text[3:])]
        message = {"type": "message", "id": f"{id}_text", "role": "assistant", "content": [part]}
        add(message, {"content": []}, *(e | {"content_index": 0} for e in (opened, *halves)))
    for call_id, use in uses:
        arguments = json.dumps(use.arguments)
        call = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id}
        delta = {"type": "response.function_call_arguments.delta", "delta": arguments}
        add(call | {"name": use.name, "arguments": arguments}, {"arguments": ""}, delta)
    usage = {
        "input_tokens": tokens[0],
        "output_tokens": tokens[1],
        "total_tokens": sum(tokens),
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    whole = head | {"status": "completed", "output": items, "usage": usage}
    events.append({"type": "response.completed", "response": whole})
    numbered = [event | {"sequence_number": number} for number, event in enumerate(events)]
    return whole, [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in numbered]
