"""Finds the instructions that a kernel commonly runs for each fragment of data.

A path is chosen among those that fit a signature. First it has the most of the work that the
signature names, then the fewest skips of code for want of active lanes, and then it is the
shortest. A loop within it counts once.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import networkx

INSTRUCTION = re.compile(r"^\t(\S.*?)\s*// ([0-9A-F]+):[^<\n]*(?:<.*\+0x([0-9a-f]+)>)?$", re.M)
ARITHMETIC = r"v_(?!cmp|div|rcp|sqrt)\w*_(f16|f32|f64)"
BEAM_WIDTH = 4
LOAD_WAIT = re.compile(r"vmcnt\((\d+)\)|s_wait_loadcnt\w* 0x(\w+)")


class Count(NamedTuple):
    instruction: str
    """A regular expression."""
    times: int


@dataclass(frozen=True)
class Signature:
    exact: tuple[Count, ...]
    """The exact numbers of loads, stores and conversions. The first are the loads of the data."""
    work: tuple[Count, ...] = ()
    """Each counts up to its number. By default the work is all floating-point arithmetic."""
    avoids: str = "$^"
    """The instructions that mark a rare case, or another format."""


class Rank(NamedTuple):
    """The least is the best path."""

    negated_work: int
    skips: int
    length: int
    blocks: tuple[int, ...]


def promising(paths: dict[tuple[int, ...], Rank], exact: int) -> dict[tuple[int, ...], Rank]:
    """The best few for each tally of the exact counts. All of them would be millions."""
    seen: Counter[tuple[int, ...]] = Counter()
    kept = {}
    for tally, rank in sorted(paths.items(), key=lambda path: path[1]):
        seen[tally[:exact]] += 1
        if seen[tally[:exact]] <= BEAM_WIDTH:
            kept[tally] = rank
    return kept


class Program:
    def __init__(self, code: str) -> None:
        lines = INSTRUCTION.findall(code)
        start = int(lines[0][1], 16)
        targets = {start + int(offset, 16) for _, _, offset in lines if offset}
        self.entry = start
        self.blocks: dict[int, list[str]] = {}
        self.graph: networkx.DiGraph[int] = networkx.DiGraph()
        self.skips: set[tuple[int, int]] = set()
        block, last = start, "s_endpgm"
        for text, place, offset in lines:
            address = int(place, 16)
            if address in targets or last.startswith(("s_cbranch", "s_branch", "s_endpgm")):
                if not last.startswith(("s_branch", "s_endpgm")):
                    self._add_edge(block, address, last.startswith("s_cbranch_execnz"))
                block = address
                self.graph.add_node(block)
            self.blocks.setdefault(block, []).append(text)
            if offset:
                self._add_edge(block, start + int(offset, 16), text.startswith("s_cbranch_execz"))
            last = text

        self.back_edges = list(self._back_edges())
        self.graph.remove_edges_from(self.back_edges)

    def _add_edge(self, source: int, target: int, needs_no_lanes: bool) -> None:
        self.graph.add_edge(source, target)
        if needs_no_lanes:
            self.skips.add((source, target))

    def _back_edges(self) -> Iterator[tuple[int, int]]:
        finished = networkx.dfs_postorder_nodes(self.graph, self.entry)
        order = {block: number for number, block in enumerate(finished)}
        self.graph.remove_nodes_from(set(self.graph) - set(order))
        return ((a, b) for a, b in self.graph.edges if order[b] >= order[a])

    def _count(self, instruction: str, block: int) -> int:
        return sum(bool(re.match(instruction, text)) for text in self.blocks[block])

    def _paths_from(self, first: int, signature: Signature) -> dict[int, list[Rank]]:
        """The best paths to each block that meet all the exact counts."""
        counts = (*signature.exact, *signature.work)
        exact = tuple(count.times for count in signature.exact)
        # For each block, the best path with each tally of `counts`.
        best: dict[int, dict[tuple[int, ...], Rank]] = {}
        for block in networkx.topological_sort(self.graph):
            arrivals = [
                (tally, rank, (before, block) in self.skips)
                for before in self.graph.predecessors(block)
                for tally, rank in best.get(before, {}).items()
            ]
            if block == first:
                arrivals = [((0,) * len(counts), Rank(0, 0, 0, ()), False)]
            if not arrivals or self._count(signature.avoids, block):
                continue
            own = [self._count(count.instruction, block) for count in counts]
            arithmetic = self._count(ARITHMETIC, block)
            here: dict[tuple[int, ...], Rank] = {}
            for before, rank, skips in arrivals:
                sums = [a + b for a, b in zip(before, own, strict=True)]
                if any(n > most for n, most in zip(sums, exact, strict=False)):
                    continue
                tally = tuple(min(n, count.times) for n, count in zip(sums, counts, strict=True))
                longer = Rank(
                    -sum(tally[len(exact) :]) if signature.work else rank.negated_work - arithmetic,
                    rank.skips + skips,
                    rank.length + len(self.blocks[block]),
                    (*rank.blocks, block),
                )
                here[tally] = min(here.get(tally, longer), longer)
            best[block] = promising(here, len(exact))
        return {
            block: [rank for tally, rank in ranks.items() if tally[: len(exact)] == exact]
            for block, ranks in best.items()
        }

    def common_path(self, signature: Signature, looped: bool) -> list[str] | None:
        """One trip of the shortest loop that has such a path, or else from start to end."""
        if looped:
            loops = (
                self._paths_from(header, signature).get(latch) for latch, header in self.back_edges
            )
            best = min(map(min, filter(None, loops)), key=lambda rank: rank.length, default=None)
        else:
            paths = self._paths_from(self.entry, signature)
            ends = (block for block in paths if self.blocks[block][-1] == "s_endpgm")
            best = min((rank for end in ends for rank in paths[end]), default=None)
        return [text for block in best.blocks for text in self.blocks[block]] if best else None


def loads_in_flight(path: list[str], load: str) -> int:
    """The most that have been issued, and not yet waited for."""
    pending: list[bool] = []
    most = 0
    for text in path:
        if text.startswith("global_load"):
            pending.append(bool(re.match(load, text)))
            most = max(most, sum(pending))
        elif wait := LOAD_WAIT.search(text):
            # s_wait_loadcnt_dscnt has the count of loads in its high byte.
            left = int(wait[1]) if wait[1] else int(wait[2], 16) >> (8 * ("dscnt" in text))
            pending = pending[max(len(pending) - left, 0) :]
    return most
