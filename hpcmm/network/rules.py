"""A PySB model as plain data, and its network. Nothing here needs PySB."""

import json
import re
from dataclasses import dataclass, replace

from hpcmm.network.bionetgen import generate
from hpcmm.network.formula import Formula, from_json
from hpcmm.network.model import Network
from hpcmm.network.netfile import read_net


@dataclass(frozen=True)
class RuleModel:
    """BNGL in which each parameter and expression is a placeholder, and what the placeholders stand for.

    So BioNetGen never rounds a value or rewrites a formula, and a new value needs no new network.
    """

    name: str
    bngl: str
    parameters: dict[str, float]
    expressions: dict[str, Formula]
    total_rate_rules: list[str]

    def network(self) -> Network:
        net = generate(self.bngl, self.name, placeholders=[*self.parameters, *self.expressions])
        network = read_net(net, self.name, self.expressions, self.total_rate_rules)
        derived = {name: f for name, f in network.expressions.items() if name not in self.parameters}
        return replace(network, parameters=self.parameters, expressions=derived)

    def with_sizes(self) -> tuple["RuleModel", dict[str, str]]:
        """The same model with a name for the size of every compartment, and those names by compartment."""
        block = "".join(re.findall(r"(?s)begin compartments\n.*?end compartments", self.bngl))
        sizes = dict(re.findall(r"(?m)^ +(\w+) +\d +(\S+)", block))
        new = {name: f"{name}__size" for name, size in sizes.items() if size == "1.0"}
        named = re.sub(r"(?m)^( +(\w+) +\d +)1\.0", lambda line: line[1] + new[line[2]], block)
        parameters = self.parameters | dict.fromkeys(new.values(), 1.0)
        return replace(self, bngl=self.bngl.replace(block, named), parameters=parameters), sizes | new

    def to_json(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: bytes) -> "RuleModel":
        stored = json.loads(text)
        return cls(**stored | {"expressions": {k: from_json(v) for k, v in stored["expressions"].items()}})
