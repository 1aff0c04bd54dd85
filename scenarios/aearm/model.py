"""The abridged extrinsic apoptosis reaction model (aEARM) of Irvin, Ramanathan and Lopez 2023.

Amounts are copies per cell and times are seconds. Parameter values are that paper's ground truth.
"""

from pysb import Initial, Model, Monomer, Observable, Parameter, Rule

AMOUNTS = {
    "L": 3000,  # 60 copies per ng/mL of TRAIL
    "R": 200,
    "IC": 20_000,
    "EC": 10_000,
    "Bid": 40_000,
    "MOMP_sig": 100_000,
    "PARP": 1_000_000,
    "USM1": 1000,
    "USM2": 1000,
    "USM3": 1000,
}

# Index to the rates of binding (kf), unbinding (kr) and catalysis (kc).
RATES = {
    0: (1.15594933087e-07, 1.0405613413e-05, 1.12028665024e-05),
    1: (1.93083644949e-06, 0.00171446701663, 0.329355599395),
    2: (1.48867282481e-08, 0.0687631084181, 0.0109271827475),
    3: (3.82096808556e-06, 1.3922999981e-05, 0.0295330594251),
    4: (1.616092967e-05, 0.0171818138419, 0.00339059104228),
    5: (8.69183081912e-10, 0.00115619903195, 8.49612025672e-06),
    6: (7.69174202216e-07, 0.000735417589653, 0.00518485726109),
    7: (1.98195484901e-05, 0.000182182415613, 0.00390039620272),
    8: (1.76040074467e-05, 0.00134854803902, 0.167799298935),
    10: (0.000103026946393, 0.00381507276163, 5.20923932446e-05),
    11: (3.9722078759e-08, 0.00531371505182, 2.08853046858),
}

model = Model("aEARM", _export=False)


def add(component):
    model.add_component(component)
    return component


protein = {
    name: add(Monomer(name, ["partner", "state"], {"state": ["off", "on"]}, _export=False))
    for name in [*AMOUNTS, "DISC"]
}


def free(name, state):
    return protein[name](partner=None, state=state)


def bound(first, first_state, second, second_state):
    return protein[first](partner=1, state=first_state) % protein[second](partner=1, state=second_state)


for name, amount in AMOUNTS.items():
    start = free(name, "on" if name == "USM1" else "off")
    model.add_initial(Initial(start, add(Parameter(f"{name}_0", amount, _export=False)), _export=False))

rates = {
    index: [add(Parameter(f"k{step}{index}", k, _export=False)) for step, k in zip("frc", row, strict=True)]
    for index, row in RATES.items()
}


def convert(name, index, reactants, complex_, products):
    kf, kr, kc = rates[index]
    add(Rule(f"{name}_bind", reactants | complex_, kf, kr, _export=False))
    add(Rule(f"{name}_convert", complex_ >> products, kc, _export=False))


def catalyse(index, enzyme, substrate, before="off", after="on"):
    convert(
        f"{enzyme}_turns_{substrate}_{after}",
        index,
        free(enzyme, "on") + free(substrate, before),
        bound(enzyme, "on", substrate, before),
        free(enzyme, "on") + free(substrate, after),
    )


convert("DISC", 0, free("L", "off") + free("R", "off"), bound("L", "off", "R", "off"), free("DISC", "on"))
catalyse(1, "DISC", "IC")
catalyse(2, "IC", "EC")
catalyse(3, "EC", "IC")
catalyse(4, "IC", "Bid")
catalyse(5, "Bid", "MOMP_sig")
catalyse(6, "MOMP_sig", "MOMP_sig")
catalyse(7, "MOMP_sig", "EC")
catalyse(8, "EC", "PARP")

# Active initiator caspase is degraded free or bound, and a bound partner goes with it.
kc9 = add(Parameter("kc9", 8.28571278019e-08, _export=False))
add(Rule("IC_degradation", protein["IC"](state="on") >> None, kc9, _export=False))

# Three unrelated signalling molecules, which touch nothing above.
for enzyme, activated, inactivated in ("123", "231", "312"):
    catalyse(10, f"USM{enzyme}", f"USM{activated}")
    catalyse(11, f"USM{enzyme}", f"USM{inactivated}", before="on", after="off")

add(Observable("tBID", protein["Bid"](state="on"), _export=False))
add(Observable("cPARP", free("PARP", "on"), _export=False))
add(Observable("IC_DISC", bound("DISC", "on", "IC", "off"), _export=False))
add(Observable("USM2_active", protein["USM2"](state="on"), _export=False))
