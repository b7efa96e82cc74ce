"""Finds the instructions that a kernel runs for each fragment of data.

Of the paths with the stated count of loads and stores, it takes the one with the most
floating-point arithmetic, and among those the shortest. So no arithmetic is skipped, not even the
rare kind, while the code for unaligned edges is.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import networkx

INSTRUCTION = re.compile(r"^\t(\S.*?)\s*// ([0-9A-F]+):[^<\n]*(?:<.*\+0x([0-9a-f]+)>)?$", re.M)
ARITHMETIC = re.compile(r"v_(?!cmp|div|rcp|sqrt)\w*_(f16|f32|f64)")
LOAD_WAIT = re.compile(r"vmcnt\((\d+)\)|s_wait_loadcnt\w* 0x(\w+)")


@dataclass(frozen=True)
class Moves:
    """How many of which instructions a path must have."""

    load: str
    loads: int
    store: str
    stores: int


class Program:
    def __init__(self, code: str) -> None:
        lines = INSTRUCTION.findall(code)
        start = int(lines[0][1], 16)
        targets = {start + int(offset, 16) for _, _, offset in lines if offset}
        self.entry = start
        self.blocks: dict[int, list[str]] = {}
        self.graph: networkx.DiGraph[int] = networkx.DiGraph()
        block, last = start, "s_endpgm"
        for text, place, offset in lines:
            address = int(place, 16)
            if address in targets or last.startswith(("s_cbranch", "s_branch", "s_endpgm")):
                if not last.startswith(("s_branch", "s_endpgm")):
                    self.graph.add_edge(block, address)
                block = address
                self.graph.add_node(block)
            self.blocks.setdefault(block, []).append(text)
            if offset:
                self.graph.add_edge(block, start + int(offset, 16))
            last = text

        self.back_edges = list(self._back_edges())
        self.graph.remove_edges_from(self.back_edges)

    def _back_edges(self) -> Iterator[tuple[int, int]]:
        finished = networkx.dfs_postorder_nodes(self.graph, self.entry)
        order = {block: number for number, block in enumerate(finished)}
        self.graph.remove_nodes_from(set(self.graph) - set(order))
        return ((a, b) for a, b in self.graph.edges if order[b] >= order[a])

    def _best_path(self, first: int, last: int, moves: Moves) -> list[str] | None:
        def count(pattern: str | re.Pattern[str], block: int) -> int:
            return sum(bool(re.match(pattern, text)) for text in self.blocks[block])

        # For each block and count of moves: the arithmetic, the negated length, and the blocks.
        best: dict[int, dict[tuple[int, int], tuple[int, int, tuple[int, ...]]]] = {}
        for block in networkx.topological_sort(self.graph):
            arrivals = [best[before] for before in self.graph.predecessors(block) if before in best]
            if block == first:
                arrivals = [{(0, 0): (0, 0, ())}]
            if not arrivals:
                continue
            own = count(moves.load, block), count(moves.store, block), count(ARITHMETIC, block)
            here = best[block] = {}
            for arrival in arrivals:
                for (loads, stores), (work, length, path) in arrival.items():
                    key = (loads + own[0], stores + own[1])
                    score = (work + own[2], length - len(self.blocks[block]), (*path, block))
                    if key[0] <= moves.loads and key[1] <= moves.stores:
                        here[key] = max(here.get(key, score), score)
        found = best.get(last, {}).get((moves.loads, moves.stores))
        return [text for block in found[2] for text in self.blocks[block]] if found else None

    def main_path(self, moves: Moves, looped: bool) -> list[str] | None:
        """One trip of the shortest loop that has such a path, or else from start to end."""
        if looped:
            spans = [(header, latch) for latch, header in self.back_edges]
        else:
            spans = [(self.entry, b) for b in self.graph if self.blocks[b][-1] == "s_endpgm"]
        paths = [path for span in spans if (path := self._best_path(*span, moves))]
        return min(paths, key=len, default=None)


def loads_in_flight(path: list[str], moves: Moves) -> int:
    """The most that have been issued, and not yet waited for."""
    pending: list[bool] = []
    most = 0
    for text in path:
        if text.startswith("global_load"):
            pending.append(bool(re.match(moves.load, text)))
            most = max(most, sum(pending))
        elif wait := LOAD_WAIT.search(text):
            # s_wait_loadcnt_dscnt has the count of loads in its high byte.
            left = int(wait[1]) if wait[1] else int(wait[2], 16) >> (8 * ("dscnt" in text))
            pending = pending[max(len(pending) - left, 0) :]
    return most
