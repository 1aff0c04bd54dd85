"""Finds the species that a pattern spells out, in BNGL's notation or PySB's, in any order of its parts."""

import re
from collections import defaultdict
from functools import cached_property

from hpcmm.errors import InputError, suggest
from hpcmm.network.model import Network

_MOLECULE = re.compile(r"(\w+)(?:@(\w+))?(?:\((.*)\))?(?:@(\w+))?")


class SpeciesFinder:
    def __init__(self, network: Network) -> None:
        self._labels = {name: label for name, label in network.labels.items() if name in network.species}

    def find(self, pattern: str, where: str) -> str:
        """A pattern without compartments will do if its species is in only one."""
        text = _from_pysb(pattern) if re.search(r"=|\*\*|\)\s*%", pattern) else pattern
        found = self._by_shape.get(_shape(text, "@" in text), [])
        if len(found) != 1:
            raise InputError(
                f"{where}: '{pattern}' is not one species of the network. Give all its sites and its compartment. "
                f"{suggest(text, self._labels.values())}"
            )
        return found[0]

    @cached_property
    def _by_shape(self) -> dict[int | None, list[str]]:
        shapes = defaultdict(list)
        for name, label in self._labels.items():
            for shape in {_shape(label, True), _shape(label, False)} - {None}:
                shapes[shape].append(name)
        return shapes


def _from_pysb(pattern: str) -> str:
    text = re.sub(r"[\s'\"]", "", re.sub(r"""['"](\w+)['"]""", r"~\1", pattern))
    if whole := re.fullmatch(r"\((.*)\)\*\*(\w+)", text):
        text = f"@{whole[2]}:{whole[1]}"
    text = re.sub(r"=\((~\w+),(\w+|\[.*?\])\)", r"\1=\2", text).replace("=None", "").replace("=~", "~")
    text = re.sub(r"=\[?(\d+(?:,\d+)*)\]?", lambda bonds: "!" + bonds[1].replace(",", "!"), text)
    return text.replace("**", "@").replace("%", ".")


def _shape(pattern: str, placed: bool) -> int | None:
    """A hash of the species' graph, by Weisfeiler-Lehman refinement. None for what is no pattern."""
    shared, _, body = re.sub(r"[\s$]", "", pattern).replace("::", ":").rpartition(":")
    colours: list[int] = []
    neighbours: dict[int, list[int]] = defaultdict(list)
    bonds: dict[str, int] = {}

    def link(first: int, second: int) -> None:
        neighbours[first].append(second)
        neighbours[second].append(first)

    for part in body.split("."):
        if not (molecule := _MOLECULE.fullmatch(part)):
            return None
        centre = len(colours)
        colours.append(hash((molecule[1], (molecule[2] or molecule[4] or shared[1:]) if placed else "")))
        for site in filter(None, (molecule[3] or "").split(",")):
            link(centre, node := len(colours))
            colours.append(hash((re.sub(r"!\w+", "", site), site.count("!"))))
            for bond in re.findall(r"!(\w+)", site):
                if bonds.setdefault(bond, node) != node:
                    link(bonds[bond], node)
    kinds = 0
    while kinds < (kinds := len(set(colours))):
        colours = [hash((own, *sorted(colours[n] for n in neighbours[i]))) for i, own in enumerate(colours)]
    return hash(tuple(sorted(colours)))
