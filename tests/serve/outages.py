"""The ways in which a store goes away. Each is a context manager, and the store is back when it ends."""

import asyncio
import resource
from contextlib import asynccontextmanager, suppress

from abgate.store.schema import open_database


@asynccontextmanager
async def locked(store):
    async with open_database(store) as database, database.write() as transaction:
        over = asyncio.Event()

        async def stay_busy():
            """PostgreSQL would end a transaction that idles."""
            while not over.is_set():
                await asyncio.sleep(0.1)
                await transaction.fetch("SELECT 1")

        busy = asyncio.create_task(stay_busy())
        try:
            yield
        finally:
            over.set()
            await busy


@asynccontextmanager
async def no_room_for_files(pids):
    """The kernel refuses these processes' writes to any file, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    for pid in pids:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


@asynccontextmanager
async def no_room_in_postgres(store):
    """The server answers writes with the error that it gives for a full disk."""
    async with open_database(store) as database:
        async with database.write() as transaction:
            await transaction.execute(
                "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'"
            )
            for table in ("ai_experiment_assignments", "ai_feedback", "ai_events"):
                await transaction.execute(
                    f"CREATE TRIGGER no_room BEFORE INSERT ON {table} EXECUTE FUNCTION no_room()"
                )
        yield
        async with database.write() as transaction:
            await transaction.execute("DROP FUNCTION no_room CASCADE")


class Link:
    """The network between a gateway and the tests' PostgreSQL server."""

    def __init__(self, postgres):
        self._postgres = postgres
        self._flowing = asyncio.Event()
        self._resetting = False
        self._ends = set()

    async def __aenter__(self):
        self._flowing.set()
        self._server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        port = self._server.sockets[0].getsockname()[1]
        self.store = self._postgres.new_database().replace(f":{self._postgres.port}/", f":{port}/")
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self._reset_all()

    @asynccontextmanager
    async def reset(self):
        self._resetting = True
        self._reset_all()
        try:
            yield
        finally:
            self._resetting = False

    @asynccontextmanager
    async def silent(self):
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    def _reset_all(self):
        while self._ends:
            self._ends.pop().transport.abort()

    async def _connect(self, from_gateway, to_gateway):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._postgres.port)
        self._ends |= {to_gateway, to_server}
        if self._resetting:
            self._reset_all()
        await asyncio.gather(self._carry(from_gateway, to_server), self._carry(from_server, to_gateway))

    async def _carry(self, reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                await self._flowing.wait()
                writer.write(data)
        await self._flowing.wait()
        writer.close()
