"""The two jobs that files need: making and sending Duly's, and reading the bank's."""

from datetime import datetime, timedelta

from actors.pipeline.banks import update_job
from actors.pipeline.banks.updates import TransferUpdates
from actors.processors.nacha.context import NachaContext
from actors.processors.nacha.inbound import file_outcomes
from actors.processors.nacha.inbound.inbox import Inbox
from actors.processors.nacha.outbound import file_builder, upload, windows
from actors.processors.nacha.restore_recovery import FileRecovery
from storage.tables.installation import installation, jobs
from storage.tables.installation.jobs import Job
from storage.tables.rails import ach_files
from storage.tables.rails.ach_files import AchFile, FileState

SENDING = "ach_files"
_EVERY = timedelta(seconds=30)
_WHILE_CLAIMING = timedelta(seconds=1)  # so that a file follows its last claim at once
_UNSENT = (FileState.READY, FileState.PUBLISHING)


class FileWorker:
    """Runs the two jobs. When the bank cannot be reached, each does all that it can without it."""

    def __init__(
        self, nacha: NachaContext, updates: TransferUpdates, recovery: FileRecovery
    ) -> None:
        self._nacha = nacha
        self._recovery = recovery
        self._inbox = Inbox(nacha, updates)
        self._read_again_at: tuple[int, int] | None = None

    async def send(self, *, takes_ach: bool) -> datetime:
        """Make the files that are due, send those that are ready, and say when to do so again."""
        nacha, made = self._nacha, True
        while made:
            await nacha.deps.clearance.until_cleared()
            await self._recovery.catch_up()
            async with nacha.database.connection() as conn:
                status, files = await installation.status(conn), await ach_files.live(conn)
                await (
                    windows.set_starts(conn, status.now)
                    if takes_ach
                    else windows.clear_starts(conn)
                )
            if status.files_held:
                await windows.withdraw_all(nacha)
                return status.now + _EVERY
            unsent = [file for file in files if file.state in _UNSENT]
            for file in unsent:  # in order, so that the record's numbers have no gap
                await upload.keep_archive(nacha, file)
            try:
                made = await file_builder.file_what_is_due(nacha)
            except Exception:
                await self._send_all(unsent, status.now)
                raise
        await self._send_all(unsent, status.now)
        async with nacha.database.connection() as conn:
            is_claiming = await windows.is_claiming(conn, status.now)
        again_at = status.now + (_WHILE_CLAIMING if is_claiming else _EVERY)
        return min(await self.next_at() or again_at, again_at)

    async def next_at(self) -> datetime | None:
        """Return when a file is next to be made, or to settle."""
        async with self._nacha.database.snapshot() as tx:
            timetable = (await self._nacha.reference_cache.of(tx)).timetable
            settling = [file.settles_at for file in await ach_files.live(tx)]
            times = [*await windows.times(tx, timetable), *settling]
        return min((at for at in times if at > tx.now), default=None)

    async def read(self, job: Job) -> datetime | None:
        """Apply the bank's new files and each sent file's outcome. Say when one next settles."""
        nacha = self._nacha
        await nacha.deps.clearance.until_cleared()
        async with nacha.database.connection() as conn:
            now = (await installation.status(conn)).now
        try:
            if (exposure := (job.epoch, nacha.database.disruptions)) != self._read_again_at:
                await self._inbox.read_again(now)
                self._read_again_at = exposure
            await self._inbox.collect(now)
        except Exception:
            await file_outcomes.apply_all(nacha)
            raise
        settles_at = await file_outcomes.apply_all(nacha)
        await self._recovery.adopt_retries()
        return settles_at

    async def _send_all(self, files: list[AchFile], now: datetime) -> None:
        for file in files:
            await upload.send(self._nacha, file, now)
            async with self._nacha.database.connection() as conn:
                await jobs.hurry(conn, [update_job.NAME])
