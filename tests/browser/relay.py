"""A relay on loopback that counts the bytes between a browser and a server, and can slow them."""

import asyncio
import threading
import time
from contextlib import contextmanager, suppress

from tests.browser.driver import decoded_serve, free_port

_PACKET_BYTES = 16_384


class Relay:
    """`delay` is the seconds of a round trip, and `rate` the bits per second in each direction."""

    def __init__(self, port, delay=0.0, rate=float("inf")):
        self._port, self._delay, self._rate = port, delay, rate
        self._free_at = {"up": 0.0, "down": 0.0}  # all connections share the line
        self.url, self.bytes = "", 0

    def bytes_during(self, act):
        """The bytes that travel, both ways, while `act` runs."""
        before = self.bytes
        act()
        return self.bytes - before

    async def connect(self, from_browser, to_browser):
        with suppress(asyncio.CancelledError, OSError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
            await asyncio.gather(
                self._carry(from_browser, to_server, "up"),
                self._carry(from_server, to_browser, "down"),
            )

    async def _carry(self, reader, writer, direction):
        on_the_way = asyncio.Queue()

        async def deliver():
            while item := await on_the_way.get():
                await asyncio.sleep(item[0] - time.monotonic())
                writer.write(item[1])

        delivering = asyncio.create_task(deliver())
        try:
            while data := await reader.read(_PACKET_BYTES):
                self.bytes += len(data)
                start = max(self._free_at[direction], time.monotonic())
                sent = self._free_at[direction] = start + 8 * len(data) / self._rate
                on_the_way.put_nowait((sent + self._delay / 2, data))
                await asyncio.sleep(sent - time.monotonic())  # so that connections take turns
            on_the_way.put_nowait(None)
            await delivering
        finally:
            writer.close()


@contextmanager
def relayed_server(store, **line):
    """Serves a store behind a `Relay`, which it yields. The browser opens `relay.url`."""
    port, server_port = free_port(), free_port()
    relay, loop = Relay(server_port, **line), asyncio.new_event_loop()
    relay.url, origin = f"http://localhost:{port}/", f"localhost:{port}"
    listening, over = threading.Event(), asyncio.Event()

    async def listen():
        server = await asyncio.start_server(relay.connect, "127.0.0.1", port)
        listening.set()
        await over.wait()
        server.close()

    def run():
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(listen())

    with decoded_serve(store, "--allow-websocket-origin", origin, port=server_port):
        (thread := threading.Thread(target=run, daemon=True)).start()
        try:
            assert listening.wait(30), "the relay did not start"
            yield relay
        finally:
            loop.call_soon_threadsafe(over.set)
            thread.join()
