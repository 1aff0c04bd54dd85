"""A PySB model as plain data, and its network. Nothing here needs PySB."""

import json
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
        network = read_net(generate(self.bngl, self.name), self.name, self.expressions, self.total_rate_rules)
        derived = {name: f for name, f in network.expressions.items() if name not in self.parameters}
        return replace(network, parameters=self.parameters, expressions=derived)

    def to_json(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: bytes) -> "RuleModel":
        stored = json.loads(text)
        return cls(**stored | {"expressions": {k: from_json(v) for k, v in stored["expressions"].items()}})
