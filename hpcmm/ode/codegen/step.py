"""One whole Rosenbrock step with its error control, written as a program."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from hpcmm.network.formula import TIME, Formula, names_in, operations_in
from hpcmm.ode import layout
from hpcmm.ode.codegen import rodas4
from hpcmm.ode.codegen.calculus import Dual, RoundingTranslator, Translator
from hpcmm.ode.codegen.program import Operand, Program
from hpcmm.ode.codegen.sparse_lu import SparseLU
from hpcmm.ode.limits import with_limits
from hpcmm.ode.switches import CLOCK, PHASE
from hpcmm.ode.system import LOWEST, System, Weights

_SAFETY, _MOST_SHRINK, _MOST_GROWTH = 0.9, 0.2, 6.0
_LEAST_ERROR = 1e-4  # squared; keeps one lucky step from throwing the step-size prediction
_ERROR_PER_KINK = 0.05
_LONGEST_TIMED_STEP = 0.01  # as a share of the stretch
_DEPTH = 100.0  # in floors; a readout that is no further below zero cannot be told from it
_DWARFING = 2.0**300  # makes rounding errors so large that the rates beside them vanish
# A switch is crossed only by more than its argument's error, in floors and for its size, so that noise flips none.
_BAND_FLOORS, _BAND_SHARE = 2.0, 1e-13

Products = list[tuple[Operand, Operand]]


def write_step(system: System, tiles: bool = False) -> Program:
    return _StepWriter(system, tiles).program


class _StepWriter:
    def __init__(self, system: System, tiles: bool) -> None:
        self.system, self.size, self.tiles = system, len(system.species), tiles
        self.program = program = Program()
        program.variables(layout.STEADY_HEAD, steady=True)
        program.variables(layout.HEAD - layout.STEADY_HEAD)
        self.parameters = program.variables(len(system.parameters), steady=True)
        self.floors = program.variables(self.size, steady=True)
        self.state, self.peaks, self.increment = (program.variables(self.size) for _ in range(3))
        self.readouts = [program.variables(layout.READOUT_SLOTS) for _ in system.readouts]
        self.margins = [program.variables(2) for _ in system.watches]
        assert program.slots == system.layout.end
        self.point, self.previous = program.variables(self.size), program.variables(self.size * bool(system.watches))
        self.stage_elapsed, self.inverse_step, self.least_pivot = program.variables(3)
        self.rates = [with_limits(rate) if system.takes_limits else rate for rate, _ in system.reactions]
        watched = names_in(("+", *(argument for argument, _, _ in system.watches)))
        self.watched = [i for i, name in enumerate(system.species) if name in watched]
        self.guarded = set(map(system.species.index, system.guarded))
        self.timed = TIME in watched or TIME in names_in(("+", *self.rates))
        self.drift = program.variables(self.size if self.timed else 0)

        program.begin("step")
        lu = self._write_factor()
        stages = self._write_stages()
        self._write_control(stages)

        # One routine serves every stage: written out six times, the step would outgrow the CPU's cache.
        program.begin("stage")
        translate = Translator(program, self._names(self.point, self.stage_elapsed, slopes=False))
        for slot, terms in zip(self.increment, self._by_species(lambda rate: translate(rate).value), strict=True):
            program.accumulate(slot, terms, slot)
        lu.solve(self.increment)

        self._write_noise()
        self._write_watch(stages)
        program.begin("land")
        for i in range(len(self.previous)):
            program.assign(self.increment[i], self._inside(stages, i))

    def _names(self, state: Sequence[Operand], elapsed: Operand, slopes: bool) -> dict[str, Dual]:
        system = self.system
        names = {name: Dual(slot, {}) for name, slot in zip(system.parameters, self.parameters, strict=True)}
        for name, slot in zip(system.species, state, strict=True):
            names[name] = Dual(slot, {name: 1.0} if slopes else {})
        names |= {PHASE: Dual(layout.PHASE, {}), CLOCK: Dual(layout.CLOCK, {}), LOWEST: Dual(layout.LOWEST, {})}
        if self.timed:
            time = self.program.fma(elapsed, layout.CLOCK, layout.START)
            names[TIME] = Dual(time, {TIME: layout.CLOCK} if slopes else {})
        return names

    def _slopes(self, translate: Translator, formula: Formula) -> dict[str, Operand]:
        """Where a value is a limit, as 1 / (1 + exp(800)) is, its slope comes out as NaN and is nearly always 0."""
        slopes, is_polynomial = dict(translate(formula).slopes), operations_in(formula) <= {"+", "*"}
        return slopes if is_polynomial else {name: self.program.finite(s) for name, s in slopes.items()}

    def _by_species(self, value: Callable[[Formula], Operand], scale: float = 1.0) -> list[Products]:
        """The terms of each species' derivative, with `value` in the place of each rate."""
        terms: list[Products] = [[] for _ in self.state]
        for rate, (_, changes) in zip(self.rates, self.system.reactions, strict=True):
            for species, change in changes:
                terms[species].append((value(rate), change * scale))
        return terms

    def _write_factor(self) -> SparseLU:
        program = self.program
        remaining = program.subtract(layout.SPAN, layout.ELAPSED)
        if self.timed:  # a model at rest would otherwise leap over a smooth pulse
            remaining = program.compute("min", remaining, program.multiply(layout.SPAN, _LONGEST_TIMED_STEP))
        program.assign(layout.STEP, program.compute("min", layout.STEP, remaining))
        program.assign(self.inverse_step, program.compute("/", 1.0, layout.STEP))

        column = {name: index for index, name in enumerate((*self.system.species, TIME))}
        jacobian: dict[tuple[int, int], Products] = defaultdict(list)
        translate = Translator(program, self._names(self.state, layout.ELAPSED, slopes=True))
        for rate, (_, changes) in zip(self.rates, self.system.reactions, strict=True):
            for name, slope in self._slopes(translate, rate).items():
                for species, change in changes:
                    jacobian[species, column[name]].append((slope, change))
        for species, slot in enumerate(self.drift):
            program.accumulate(slot, jacobian.pop((species, column[TIME]), ()))
        lu = SparseLU(program, self.size, jacobian)
        program.assign(
            self.least_pivot, lu.factor(jacobian, program.multiply(self.inverse_step, 1 / rodas4.GAMMA), self.tiles)
        )
        return lu

    def _write_stages(self) -> list[list[int]]:
        program = self.program
        stages: list[list[int]] = []
        for a, c, node, weight in zip(rodas4.A, rodas4.C, rodas4.NODES, rodas4.TIME_WEIGHTS, strict=True):
            scaled = [program.multiply(self.inverse_step, entry) for entry in c]
            program.assign(self.stage_elapsed, layout.STEP, node, layout.ELAPSED)
            if a:
                stages.append(program.variables(self.size))
            for i in range(self.size):
                if a:
                    program.assign(stages[-1][i], self.increment[i])
                earlier = [stage[i] for stage in stages]
                if a and a[:-1] == rodas4.A[len(a) - 1]:  # the last point, and one more term
                    program.assign(self.point[i], earlier[-1], a[-1], self.point[i])
                else:
                    program.accumulate(self.point[i], zip(earlier, a, strict=True), self.state[i])
                terms: Products = list(zip(earlier, scaled, strict=True))
                if self.timed and weight:
                    terms.append((self.drift[i], program.multiply(layout.STEP, weight)))
                program.accumulate(self.increment[i], terms)
            program.call("stage")
        return [*stages, self.increment]

    def _write_control(self, stages: list[list[int]]) -> None:
        program, compute = self.program, self.program.compute
        # The method is stiffly accurate: the new state is the last stage's point plus its increment.
        new = [program.add(point, last) for point, last in zip(self.point, stages[-1], strict=True)]
        tolerances: list[Operand] = []
        squares: Operand = 0.0
        for i in range(self.size):
            estimate: Operand = stages[-1][i]
            size = compute("abs", self.state[i])
            program.assign(self.peaks[i], compute("max", size, self.peaks[i]))
            tolerances.append(program.fma(compute("max", size, compute("abs", new[i])), layout.RTOL, self.floors[i]))
            if i in self.guarded:
                # The estimate cannot see a leap over the end of a saturated decay, but the sign shows it.
                estimate = compute("max", program.subtract(layout.LOWEST, new[i]), compute("abs", estimate))
                new[i] = compute("max", layout.LOWEST, new[i])
            ratio = compute("/", estimate, tolerances[i])
            squares = program.fma(ratio, ratio, squares)
        error = program.multiply(squares, 1 / max(self.size, 1))
        kinks, carried = self._write_dense_output(stages, new, tolerances)
        error = compute("max", kinks, error)
        # A negative pivot means growth faster than the step can follow, which an implicit step would damp
        # away unseen. A sum that is NaN or infinite fails the comparison below by itself.
        error = compute("if", compute("<", self.least_pivot, 0.0), _MOST_SHRINK**-8, error)
        accepted = compute("<=", error, 1.0)

        for slot, old in zip(self.previous, self.state, strict=False):
            program.assign(slot, old)
        for slot, value in (*zip(self.state, new, strict=True), *carried):
            program.assign(slot, compute("if", accepted, value, slot))

        remaining = program.subtract(layout.SPAN, layout.ELAPSED)
        reached = compute(
            "if", compute("<", layout.STEP, remaining), program.add(layout.ELAPSED, layout.STEP), layout.SPAN
        )
        updates = {
            layout.ELAPSED: compute("if", accepted, reached, layout.ELAPSED),
            layout.LAST_STEP: compute("if", accepted, layout.STEP, layout.LAST_STEP),
            layout.LAST_ERROR: compute("if", accepted, compute("max", error, _LEAST_ERROR), layout.LAST_ERROR),
            layout.STEP: program.multiply(layout.STEP, self._growth(error, accepted)),
            layout.ERROR: error,
            layout.ACCEPTED: accepted,
        }
        for slot, value in updates.items():
            program.assign(slot, value)

    def _write_dense_output(
        self, stages: list[list[int]], new: list[Operand], tolerances: list[Operand]
    ) -> tuple[Operand, list[tuple[int, Operand]]]:
        """Gives the interpolation's largest squared error ratio, and the values for slots if the step is accepted.

        A fast species follows the slow ones exactly at the ends of a step, however long that is, so the method's
        own estimate does not see what it does in between. The kink where two steps' curves meet does.
        """
        program, compute = self.program, self.program.compute
        vectors: list[Sequence[Operand]] = [self.state, new, *stages[:-1]]
        worst: Operand = 0.0
        carried: list[tuple[int, Operand]] = []
        for number, readout in enumerate((*self.system.readouts, *(((i, 1.0),) for i in self.watched))):
            start, end, *along = (program.dot((vector[i], weight) for i, weight in readout) for vector in vectors)
            bend, twist = (program.dot(zip(along, row, strict=True)) for row in rodas4.DENSE)
            rise, (last_slope,) = program.subtract(end, start), program.variables(1)
            slope = program.multiply(program.subtract(rise, program.add(bend, twist)), self.inverse_step)
            carried.append((last_slope, slope))
            kink = program.subtract(program.add(rise, bend), program.multiply(last_slope, layout.STEP))
            tolerance = program.dot((tolerances[i], weight) for i, weight in readout)
            ratio = compute("/", kink, tolerance)
            worst = compute("max", program.multiply(ratio, ratio), worst)
            if number < len(self.readouts):
                slots = self.readouts[number]
                for slot, value in zip(slots, (start, end, bend, twist), strict=False):
                    program.assign(slot, value)
                program.assign_in_setup(slots[layout.DEPTH], self._depth(readout))
                direction, turns = slots[layout.DIRECTION], slots[layout.TURNS]
                turned = compute("<", tolerance, program.multiply(rise, direction))
                carried.append((turns, program.add(turns, turned)))
                carried.append((direction, compute("if", turned, program.multiply(direction, -1.0), direction)))
        # A cell's first step has none before it, and is tiny.
        return compute("if", layout.LAST_STEP, program.multiply(worst, _ERROR_PER_KINK**2), 0.0), carried

    def _depth(self, readout: Weights) -> Operand:
        """How far below zero the readout can be by error alone."""
        program, system = self.program, self.system
        depth = program.dot((self.floors[i], _DEPTH * weight) for i, weight in readout)
        is_amount = all(system.species[i] in system.positive for i, _ in readout)
        return program.compute("if", layout.LOWEST, depth, math.inf) if is_amount else depth

    def _write_noise(self) -> None:
        """The rounding error of each species in a step like the last, in units of the machine's precision."""
        program = self.program
        program.begin("noise")
        translate = RoundingTranslator(program, self._names(self.state, layout.ELAPSED, slopes=False))
        errors = self._by_species(lambda rate: translate.error(translate.rounded(translate(rate))), _DWARFING)
        for slot, terms in zip(self.increment, errors, strict=True):
            program.accumulate(slot, terms)
        program.call("stage")
        for slot in self.increment:
            program.assign(slot, slot, 1 / _DWARFING)

    def _write_watch(self, stages: list[list[int]]) -> None:
        """The margins at `FRACTION` of the last step."""
        program, compute, system = self.program, self.program.compute, self.system
        program.begin("watch")
        state = [self._inside(stages, i) if i in self.watched else 0.0 for i in range(self.size)]
        elapsed = program.fma(program.add(layout.FRACTION, -1.0), layout.LAST_STEP, layout.ELAPSED)
        translate = Translator(program, self._names(state, elapsed, slopes=True))
        floors: dict[str, Operand] = {TIME: 0.0, **dict(zip(system.species, self.floors, strict=True))}
        for (above, below), watch in zip(self.margins, system.watches, strict=True):
            value, lower, upper = (translate(formula).value for formula in watch)
            band: Operand = 0.0
            for name, slope in self._slopes(translate, watch[0]).items():
                rounding = program.multiply(compute("abs", translate(name).value), _BAND_SHARE)
                band = program.fma(compute("abs", slope), program.fma(floors[name], _BAND_FLOORS, rounding), band)
            band = compute("if", compute("==", lower, upper), 0.0, band)
            program.assign(above, program.subtract(value, lower), 1.0, band)
            program.assign(below, program.subtract(upper, value), 1.0, band)

    def _inside(self, stages: list[list[int]], i: int) -> Operand:
        """A species' dense output at `FRACTION` of the last step."""
        program, fraction = self.program, layout.FRACTION
        bend, twist = (program.dot(zip((stage[i] for stage in stages), row, strict=False)) for row in rodas4.DENSE)
        rise = program.subtract(self.state[i], self.previous[i])
        curve = program.fma(program.subtract(1.0, fraction), program.fma(fraction, twist, bend), rise)
        value = program.fma(fraction, curve, self.previous[i])
        return program.compute("max", layout.LOWEST, value) if i in self.guarded else value

    def _growth(self, error: Operand, accepted: Operand) -> Operand:
        """The factor on the step size: the smaller of the classic one and Gustafsson's prediction."""
        program, compute = self.program, self.program.compute

        def fourth_root_of_norm(squared: Operand) -> Operand:
            return compute("sqrt", compute("sqrt", compute("sqrt", squared)))

        classic = compute("/", _SAFETY, fourth_root_of_norm(error))
        trend = fourth_root_of_norm(compute("/", layout.LAST_ERROR, compute("max", error, _LEAST_ERROR)))
        trend = program.multiply(trend, compute("/", layout.STEP, layout.LAST_STEP))
        growth = program.multiply(classic, compute("if", accepted, compute("min", trend, 1.0), 1.0))
        most = compute("if", layout.ACCEPTED, _MOST_GROWTH, 1.0)
        return compute("min", compute("max", growth, _MOST_SHRINK), most)
