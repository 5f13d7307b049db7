"""Keep a model's present state: in memory alone, or in step with a file that others may change."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.drafts import clear_drafts
from nearkin.errors import InputError
from nearkin.model import layout, store
from nearkin.model.changing import Change
from nearkin.model.holdings import Holdings
from nearkin.model.layout import Block, Head
from nearkin.model.stock import Stock
from nearkin.voting import Weighting

_LONGEST_TICK = 2.1  # seconds


class Keeper:
    """Writers take turns. A reader takes a state, which never changes, and waits for nobody."""

    path: Path | None = None

    def __init__(self, held: Holdings) -> None:
        self._held, self._locks = held, dict[tuple[int, str], threading.Lock]()

    def __reduce__(self) -> tuple[Any, ...]:
        return Keeper, (self.current(),)

    def current(self) -> Holdings:
        """Give the state after every change that has been acknowledged."""
        return self._held

    def change(self, plan: Callable[[Holdings], Change]) -> tuple[Change, Holdings]:
        """Make the change that `plan` gives for the present state, and give the next."""
        with self._lock("writing"):
            change = plan(self._held)
            self._held = self._held.changed(*change)
            return change, self._held

    def refit(self, work: Callable[[Holdings], Holdings], is_digested: bool) -> tuple[str, str]:
        """Replace the whole state. If asked, give the digests before and after."""
        with self._lock("writing"):
            states = self._held, work(self._held)
            before, after = (store.digest_of(each) if is_digested else "" for each in states)
            self._held = states[1]
            return before, after

    def _lock(self, name: str) -> threading.Lock:
        """Each process has its own, as a fork can copy one that is held."""
        return self._locks.setdefault((os.getpid(), name), threading.Lock())


class _Homes:
    """Finds the place of the block that holds an id."""

    def __init__(self, blocks: dict[int, Block]) -> None:
        ids = [block.ids for block in blocks.values()]
        self._first = Stock(pl.DataFrame(), Stock.joined_ids(ids))
        self._places = np.repeat([block.place for block in blocks.values()], list(map(len, ids)))
        self._later: dict[Any, int] = {}

    def learn(self, ids: pl.Series, place: int) -> None:
        self._later.update(dict.fromkeys(ids, place))

    def of(self, ids: pl.Series) -> set[int]:
        places = self._places[self._first.rows_of(ids)].tolist()
        return set(map(self._later.get, ids, places, strict=True))


class _View(NamedTuple):
    """The file as it was last seen."""

    held: Holdings
    head: Head
    blocks: dict[int, Block]
    homes: _Homes

    @classmethod
    def of(cls, held: Holdings, head: Head, blocks: dict[int, Block]) -> _View:
        return cls(held, head, blocks, _Homes(blocks))


class FileKeeper(Keeper):
    """A change is in the file before it is in memory."""

    path: Path

    def __init__(self, path: Path, function: Weighting | None) -> None:
        self.path, self._function, self._writer = path, function, 0
        with store.reading(path), store.transaction(path) as file:
            is_old = layout.version_of(file) < layout.VERSION
        if is_old:
            store.save(path, store.load(path, function))
        with store.reading(path), store.transaction(path) as file:
            self._view = _View.of(*layout.read(file, function))
        self._locks = {}
        self._stamp: Any = None  # of the file, when it was last seen to be as the view has it

    def current(self) -> Holdings:
        if self._writer == os.getpid():  # Then nobody else can have changed the file.
            return self._view.held
        with store.reading(self.path):
            now, status = time.time(), self.path.stat()
            stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if stamp == self._stamp:
                return self._view.held
            with store.transaction(self.path) as file:
                held = self._caught_up(file).held
        # A write in the same tick of the file system's clock would leave the stamp as it is.
        self._stamp = stamp if status.st_mtime < now - _LONGEST_TICK else None
        return held

    def change(self, plan: Callable[[Holdings], Change]) -> tuple[Change, Holdings]:
        with self._writing() as (file, view):
            change = plan(view.held)
            held, blocks = view.held.changed(*change), dict(view.blocks)
            number, tables = view.head.next_block, self._touched(file, view, change, blocks)
            for place, table in tables.items():
                blocks[number] = layout.write_block(file, number, place, table)
                number += 1
            head = layout.write_head(file, view.head.fit, blocks, number, held.progress)
            file.commit()
            for place, table in tables.items() if change.added else ():
                view.homes.learn(table.to_series(), place)
            self._view = _View(held, head, blocks, view.homes)
        if len(change.removed):
            clear_drafts(self.path)
        return change, held

    def refit(self, work: Callable[[Holdings], Holdings], is_digested: bool) -> tuple[str, str]:
        with self._writing() as (file, view):
            held = work(view.held)
            after = _View.of(held, *layout.write(file, held))
            file.commit()
            self._view = after
        clear_drafts(self.path)
        return view.head.digest, after.head.digest

    @contextlib.contextmanager
    def _writing(self) -> Iterator[tuple[sqlite3.Connection, _View]]:
        with self._lock("writing"), store.writing(self.path) as file:
            with store.reading(self.path):
                view = self._caught_up(file)
            self._writer = os.getpid()
            try:
                yield file, view
            finally:
                self._writer = 0

    def _touched(
        self, file: sqlite3.Connection, view: _View, change: Change, blocks: dict[int, Block]
    ) -> dict[int, pl.DataFrame]:
        """Delete the blocks that change, and give by place what is to be written."""
        numbers = {block.place: number for number, block in blocks.items()}
        places, last, tables = view.homes.of(change.removed), max(numbers), {}
        for place in sorted(places | ({last} if change.added else set())):
            with store.reading(self.path):
                _, digest, arrow = layout.read_block(file, number := numbers[place])
                if digest != blocks[number].digest:
                    raise InputError(layout.DAMAGED)
            table = pl.read_ipc(arrow)
            if place in places or 2 * table.estimated_size() < layout.BLOCK_BYTES:
                ids = change.removed.cast(table.to_series().dtype, strict=False)
                tables[place] = table.filter(~table.to_series().is_in(ids.implode()))
                file.execute("DELETE FROM blocks WHERE number = ?", (number,))
                del blocks[number]
        if change.added:
            first, table = last + (last not in tables), layout.table_of(change.added)
            table = pl.concat([tables.get(last, table.clear()), table], how="vertical_relaxed")
            tables |= enumerate(layout.in_blocks(table), first)
        return {place: table for place, table in tables.items() if len(table)}

    def _caught_up(self, file: sqlite3.Connection) -> _View:
        """Take in what others have written, reading only that unless they have refitted."""
        if (head := layout.read_head(file)) == self._view.head:
            return self._view
        with self._lock("reading"):
            if (view := self._view).head != head:
                changed = self._changed(file, view, head) if head.fit == view.head.fit else None
                view = self._view = changed or _View.of(*layout.read(file, self._function))
            return view

    def _changed(self, file: sqlite3.Connection, view: _View, head: Head) -> _View | None:
        numbers = layout.block_numbers(file)
        blocks = {number: view.blocks[number] for number in numbers if number in view.blocks}
        new = {
            number: layout.read_block(file, number) for number in numbers if number not in blocks
        }
        digests = [*(each.digest for each in blocks.values()), *(each[1] for each in new.values())]
        if layout.total(digests) != head.blocks:
            return None
        gone = [block.ids for number, block in view.blocks.items() if number not in blocks]
        tables = []
        for number, (place, digest, arrow) in new.items():
            tables.append(table := pl.read_ipc(arrow))
            blocks[number] = Block(place, digest, table.to_series())
            view.homes.learn(table.to_series(), place)
        added = layout.stock_of(tables, view.held.blank.columns) if tables else None
        held = view.held.changed(Stock.joined_ids([view.held.ids.clear(), *gone]), added)
        held.progress = head.progress
        return _View(held, head, blocks, view.homes)
