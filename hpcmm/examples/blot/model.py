"""A receptor is switched on, activates a kinase, and is internalised. Time is in minutes."""

from pysb import Initial, Model, Monomer, Observable, Parameter, Rule

model = Model("pulse")
R = Monomer("R", ["state"], {"state": ["off", "on"]})
ERK = Monomer("ERK", ["site"], {"site": ["u", "p"]})

Initial(R(state="off"), Parameter("R_0", 1000))
Initial(ERK(site="u"), Parameter("ERK_0", 50_000))

Rule("activate", R(state="off") >> R(state="on"), Parameter("k_on", 0.3))
Rule("internalise", R(state="on") >> None, Parameter("k_in", 0.05))
Rule("phosphorylate", R(state="on") + ERK(site="u") >> R(state="on") + ERK(site="p"), Parameter("k_p", 2e-4))
Rule("dephosphorylate", ERK(site="p") >> ERK(site="u"), Parameter("k_dp", 0.1))

Observable("pR", R(state="on"))
Observable("pERK", ERK(site="p"))
