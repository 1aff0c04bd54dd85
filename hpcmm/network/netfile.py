"""BioNetGen's .net format: a rule-based model with every species and reaction spelled out."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from hpcmm.errors import InputError
from hpcmm.network.dialect import parse_bngl
from hpcmm.network.formula import Formula, difference, evaluate, names_in, product, substitute, total
from hpcmm.network.model import Network, Reaction, require_size
from hpcmm.network.table_functions import extract_tables

_BLOCKS = ("parameters", "functions", "species", "reactions", "groups")
# These only describe the rules that the reactions came from.
_DESCRIPTIONS = ("molecule types", "compartments", "observables", "reaction rules", "energy patterns")
DECLARATIONS = ("substanceUnits", "version", "setOption", "setModelName")


def read_net_file(path: Path) -> Network:
    lines, tables = extract_tables(path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), path)
    return read_net("\n".join(lines), path.name, tables)


def read_net(
    text: str, name: str, definitions: Mapping[str, Formula], total_rate_rules: Collection[str] = ()
) -> Network:
    """The network in a .net file. Species are `__s0`, `__s1`, ... in the file's order, as in PySB.

    Args:
        definitions: the formulas of parameters that stand in the file for something else.
        total_rate_rules: the rules whose rate law is the rate of all their reactions together.
    """
    blocks = _blocks(text, name)
    if not blocks["reactions"]:
        raise InputError(f"{name} has no reactions. Check that its rules match its initial species.")
    require_size(name, len(blocks["species"]), len(blocks["reactions"]))
    reader = _NetReader()
    for block in _BLOCKS:
        for number, line in blocks[block]:
            reader.where = f"{name}, line {number}"
            try:
                getattr(reader, f"add_{block}")(line)
            except InputError:
                raise
            except (ValueError, KeyError, IndexError, TypeError, ArithmeticError):
                raise InputError(
                    f"{reader.where}: cannot read '{line[:100]}' in the {block} block. "
                    "Generate the file again with BioNetGen."
                ) from None
    return Network(
        species=reader.species,
        parameters={key: value for key, value in reader.parameters.items() if key not in definitions},
        reactions=reader.reactions(total_rate_rules),
        expressions={**reader.groups, **reader.expressions, **definitions},
        observables=tuple(reader.groups or reader.species),
        labels=reader.labels,
        name=name,
        volumes=tuple(sorted(reader.volumes)),
    )


def _blocks(text: str, name: str) -> dict[str, list[tuple[int, str]]]:
    blocks: dict[str, list[tuple[int, str]]] = defaultdict(list)
    block = None
    for number, line in enumerate(text.splitlines(), 1):
        match line.partition("#")[0].split():
            case [] | ["begin" | "end", "model"]:
                pass
            case ["begin", *words]:
                block = " ".join(words).replace("_", " ").removeprefix("seed ")
                if block not in (*_BLOCKS, *_DESCRIPTIONS, "reactions text"):
                    raise InputError(f"{name}, line {number}: the '{block}' block is not supported. Remove it.")
            case ["end", *_]:
                block = None
            case _ if block:
                blocks[block].append((number, line.strip()))
            case [word, *_] if not word.startswith(DECLARATIONS):
                raise InputError(f"{name}, line {number}: '{word[:60]}' is outside any block. Remove it.")
    if block:
        raise InputError(f"{name} ends inside its {block} block. Generate the file again with BioNetGen.")
    return blocks


def _columns(line: str, count: int) -> list[str]:
    return line.partition("#")[0].strip().split(maxsplit=count - 1)


class _NetReader:
    def __init__(self) -> None:
        self.where = ""
        self.parameters: dict[str, float] = {}
        self.expressions: dict[str, Formula] = {}
        self.groups: dict[str, Formula] = {}
        self.species: dict[str, Formula] = {}
        self.labels: dict[str, str] = {}
        self.values: dict[str, Any] = {}
        self.by_index: dict[str, str] = {}
        self.fixed: set[str] = set()
        self.volumes: set[str] = set()
        self.by_rule: list[tuple[str, Reaction]] = []

    def formula(self, text: str) -> Formula:
        return parse_bngl(text, self.where)

    def add_parameters(self, line: str) -> None:
        _, name, text = _columns(line, 3)
        formula = self.formula(text)
        self.values[name] = float(evaluate(formula, self.values))
        if names_in(formula) or name.startswith("_"):
            self.expressions[name] = formula
        else:
            self.parameters[name] = self.values[name]

    def add_functions(self, line: str) -> None:
        _, name, text = _columns(line, 3)
        # A local function has been worked out for each reaction by now.
        if not re.search(r"\(\w", name):
            self.expressions[name.removesuffix("()")] = self.formula(text)

    def add_species(self, line: str) -> None:
        index, pattern, amount = _columns(line, 3)
        name = self.by_index[index] = f"__s{len(self.species)}"
        self.species[name] = self.formula(amount)
        self.labels[name] = pattern.replace("$", "")
        if "$" in pattern:
            self.fixed.add(name)

    def add_groups(self, line: str) -> None:
        _, name, *members = _columns(line, 3)
        terms = [term.rpartition("*") for text in members for term in text.split(",")]
        self.groups[name] = total(
            [("*", float(weight), self.by_index[i]) if weight else self.by_index[i] for weight, _, i in terms]
        )

    def add_reactions(self, line: str) -> None:
        _, left, right, law = _columns(line, 4)
        reactants, products = ([self.by_index[i] for i in s.split(",") if i != "0"] for s in (left, right))
        rule, _, conversion = line.partition("#")[2].partition("unit_conversion=")
        factors: list[Formula] = []
        if match := re.fullmatch(r"([-+\d.][-+\d.eE]*)\*(.+)", law):
            factors, law = self.factors(float(match[1]), conversion), match[2]
        kind, *constants = law.split()
        if kind in ("Sat", "MM", "Hill") and constants:
            factors += _saturating_rate(kind, [self.formula(text) for text in constants], reactants)
        else:
            factors += [self.formula(law), *reactants]
        counts = Counter(products)
        counts.subtract(reactants)
        changes = {name: float(n) for name, n in counts.items() if n and name not in self.fixed}
        self.by_rule.append((rule.strip(), Reaction(product(factors), changes)))

    def factors(self, printed: float, conversion: str) -> list[Formula]:
        """BioNetGen prints symmetry times volumes to 8 digits, and the volumes' formula in a comment."""
        volumes = [self.formula(conversion)] if conversion else []
        self.volumes |= names_in(total(volumes))
        rest = printed / float(evaluate(volumes[0], self.values)) if volumes else printed
        symmetry = float(Fraction(rest).limit_denominator(720))
        symmetry = symmetry if math.isclose(symmetry, rest, rel_tol=1e-7) else rest
        return volumes if symmetry == 1 else [symmetry, *volumes]

    def reactions(self, total_rate_rules: Collection[str]) -> tuple[Reaction, ...]:
        """A total rate is shared among a rule's reactions by their mass action, and stops without any."""
        weights = defaultdict(list)
        for rule, reaction in self.by_rule:
            if rule in total_rate_rules:
                weights[rule].append(substitute(reaction.rate, {total_rate_name(rule): 1.0}))
        for rule, terms in weights.items():
            self.expressions[f"__matches_{rule}"] = total(terms)
        return tuple(
            replace(r, rate=("if", ("<", 0.0, f"__matches_{rule}"), ("/", r.rate, f"__matches_{rule}"), 0.0))
            if rule in weights
            else r
            for rule, r in self.by_rule
            if r.changes
        )


def total_rate_name(rule: str) -> str:
    """The name by which a rule with a total rate must give its rate law."""
    return f"__total_{rule}"


def _saturating_rate(kind: str, constants: list[Formula], reactants: list[str]) -> list[Formula]:
    """The factors of BioNetGen's built-in rate laws."""
    limit, *halves = constants
    if kind == "Hill":
        half, power = halves
        level = ("^", reactants[0], power)
        return [limit, ("/", level, ("+", ("^", half, power), level)), *reactants[1:]]
    if kind == "MM":
        (half,), (substrate, enzyme) = halves, reactants
        excess = difference(substrate, ("+", half, enzyme))
        root = ("^", ("+", ("*", excess, excess), ("*", 4.0, substrate, half)), 0.5)
        free = ("*", 0.5, ("+", excess, root))
        return [limit, enzyme, ("/", free, ("+", half, free))]
    if not halves:
        return [limit]
    saturated = [("/", name, ("+", half, name)) for half, name in zip(halves, reactants, strict=False)]
    return [limit, *saturated, *reactants[len(halves) :]]
