"""Ordinary tool loops on the real SDKs, with clients built at import. A request is "SDK[,option...]: text"."""

import asyncio
import json

import anthropic
import openai
from google import genai

OPENAI, ASYNC_OPENAI = openai.OpenAI(), openai.AsyncOpenAI()
ANTHROPIC, ASYNC_ANTHROPIC = anthropic.Anthropic(), anthropic.AsyncAnthropic()
GEMINI = genai.Client()


def perform(trial, name, arguments):
    try:
        return json.dumps(trial.call(name, arguments))
    except trial.ToolError as error:
        return str(error)


async def settle(value):
    return await value if hasattr(value, "__await__") else value


async def pieces(stream):
    stream = await settle(stream)
    return [piece async for piece in stream] if hasattr(stream, "__aiter__") else list(stream)


async def chat(request, trial, options):
    create = (ASYNC_OPENAI if "async" in options else OPENAI).chat.completions.create
    messages = [{"role": "user", "content": request}]
    more = {"stream_options": {"include_usage": True}} if "usage" in options else {}
    while True:
        if "stream" in options:
            text, calls = "", []
            chunks = await pieces(create(model="gpt-4o", messages=messages, stream=True, **more))
            assert not more or chunks.pop().usage
            for chunk in chunks:
                delta = chunk.choices[0].delta  # would raise on a chunk of usage that was not asked for
                text += delta.content or ""
                for call in delta.tool_calls or ():
                    if call.id:
                        calls.append(call.model_dump(exclude={"index"}))
                    else:
                        calls[-1]["function"]["arguments"] += call.function.arguments
        else:
            message = (await settle(create(model="gpt-4o", messages=messages))).choices[0].message
            text, calls = message.content, [call.model_dump() for call in message.tool_calls or ()]
        if not calls:
            return text
        messages.append({"role": "assistant", "tool_calls": calls})
        for call in calls:
            result = perform(trial, call["function"]["name"], call["function"]["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


async def responses(request, trial, options):
    create = (ASYNC_OPENAI if "async" in options else OPENAI).responses.create
    items = [{"role": "user", "content": request}]
    while True:
        if "stream" in options:
            reply = (await pieces(create(model="gpt-4o", input=items, stream=True)))[-1].response
        else:
            reply = await settle(create(model="gpt-4o", input=items))
        if reply.output_text:
            return reply.output_text
        for call in reply.output:
            result = perform(trial, call.name, call.arguments)
            items += [call.model_dump(), {"type": "function_call_output", "call_id": call.call_id, "output": result}]


async def claude(request, trial, options):
    api = (ASYNC_ANTHROPIC if "async" in options else ANTHROPIC).messages
    messages = [{"role": "user", "content": request}]
    while True:
        given = {"model": "claude-sonnet-4-6", "max_tokens": 500, "messages": messages}
        if "stream" not in options:
            reply = await settle(api.create(**given))
        elif "async" in options:
            async with api.stream(**given) as stream:
                reply = await stream.get_final_message()
        else:
            with api.stream(**given) as stream:
                reply = stream.get_final_message()
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": perform(trial, block.name, block.input)}
            for block in reply.content
        ]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


async def gemini(request, trial, options):
    models = (GEMINI.aio if "async" in options else GEMINI).models
    contents = [{"role": "user", "parts": [{"text": request}]}]
    while True:
        if "stream" in options:
            replies = await pieces(models.generate_content_stream(model="gemini-2.5-flash", contents=contents))
        else:
            replies = [await settle(models.generate_content(model="gemini-2.5-flash", contents=contents))]
        if not replies[-1].function_calls:
            return "".join(reply.text for reply in replies)
        results = [
            {"function_response": {"name": call.name, "response": {"output": perform(trial, call.name, call.args)}}}
            for call in replies[-1].function_calls
        ]
        contents += [replies[-1].candidates[0].content, {"role": "user", "parts": results}]


async def run(request, trial):
    sdk, *options = request.partition(":")[0].split(",")
    try:
        return await globals()[sdk](request, trial, options)
    except Exception:
        if "swallow" not in options:
            raise
        await asyncio.sleep(0)
        return "Sorry, something went wrong."
