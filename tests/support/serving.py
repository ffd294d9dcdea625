"""Reading what a real server has saved, and what it ran."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import numpy as np
from PIL import Image


def pixels(path):
    return np.asarray(Image.open(path).convert("RGB"), int)


def picture_from(server, prompt):
    return pixels(server.saved(server.run(prompt))[0])


def nodes_run(server, prompt):
    """Runs a prompt, and gives the titles of the nodes that the host says it executed."""

    async def listen():
        async with (
            aiohttp.ClientSession() as client,
            client.ws_connect(f"{server.url}/ws?clientId=magic-insert") as socket,
        ):
            queued, keys = server.queue(prompt), set()
            async for message in socket:
                event = message.json() if message.type is aiohttp.WSMsgType.TEXT else {}
                if event.get("type") == "executing" and event["data"].get("prompt_id") == queued:
                    if event["data"]["node"] is None:
                        break
                    keys.add(event["data"]["node"])
        server.wait(queued)
        return {prompt[key]["_meta"]["title"] for key in keys}

    # In a thread, since the browser tests leave an event loop running in this one.
    with ThreadPoolExecutor() as pool:
        return pool.submit(asyncio.run, listen()).result()
