"""A TCP proxy that adds to the round trip: `delay.py ADDRESS PORT SECONDS` prints its own port."""

import asyncio
import contextlib
import sys
import time


async def carry(reader, writer, seconds):
    in_flight = asyncio.Queue(256)

    async def deliver():
        while (item := await in_flight.get()) is not None:
            due, data = item
            await asyncio.sleep(due - time.monotonic())
            with contextlib.suppress(OSError):
                if not writer.is_closing():
                    writer.write(data)
                    await writer.drain()
        writer.close()

    delivery = asyncio.create_task(deliver())
    with contextlib.suppress(OSError):
        while data := await reader.read(1 << 16):
            await in_flight.put((time.monotonic() + seconds, data))
    await in_flight.put(None)
    await delivery


async def main(address, port, seconds):
    async def serve(near_reader, near_writer):
        far_reader, far_writer = await asyncio.open_connection(address, port)
        await asyncio.gather(
            carry(near_reader, far_writer, seconds / 2), carry(far_reader, near_writer, seconds / 2)
        )

    server = await asyncio.start_server(serve, address, 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3])))
