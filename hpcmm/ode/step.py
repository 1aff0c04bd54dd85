"""One whole Rosenbrock step with its error control, written as a program."""

from collections import defaultdict
from collections.abc import Sequence

from hpcmm.network.formula import TIME, names_in
from hpcmm.ode import layout, rodas4
from hpcmm.ode.calculus import Dual, Translator
from hpcmm.ode.program import Operand, Program
from hpcmm.ode.sparse_lu import SparseLU
from hpcmm.ode.switches import PHASE
from hpcmm.ode.system import System

_SAFETY, _MOST_SHRINK, _MOST_GROWTH = 0.9, 0.2, 6.0
_LEAST_ERROR = 1e-4  # squared; keeps one lucky step from throwing the step-size prediction
_ERROR_PER_KINK = 0.05
_LONGEST_TIMED_STEP = 0.01  # as a share of the stretch
_TINY = 1e-300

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
        self.state = program.variables(self.size)
        self.dense = [program.variables(layout.DENSE_TERMS) for _ in system.readouts]
        self.last_slopes = program.variables(len(system.readouts))
        self.point, self.increment = program.variables(self.size), program.variables(self.size)
        self.stage_elapsed, self.inverse_step, self.least_pivot = program.variables(3)
        self.timed = any(TIME in names_in(rate) for rate, _ in system.reactions)
        self.drift = program.variables(self.size if self.timed else 0)

        program.begin("step")
        lu = self._write_factor()
        stages = self._write_stages()
        self._write_control(stages)

        # One routine serves every stage: written out six times, the step would outgrow the CPU's cache.
        program.begin("stage")
        rates = self._rates(self.point, self.stage_elapsed, slopes=False)
        for slot, terms in zip(self.increment, self._derivatives(rates), strict=True):
            program.accumulate(slot, terms, slot)
        lu.solve(self.increment)

    def _rates(self, state: list[int], elapsed: int, slopes: bool) -> list[Dual]:
        system = self.system
        names = {name: Dual(slot, {}) for name, slot in zip(system.parameters, self.parameters, strict=True)}
        for name, slot in zip(system.species, state, strict=True):
            names[name] = Dual(slot, {name: 1.0} if slopes else {})
        names[PHASE] = Dual(layout.PHASE, {})
        if self.timed:
            time = self.program.fma(elapsed, layout.CLOCK, layout.START)
            names[TIME] = Dual(time, {TIME: layout.CLOCK} if slopes else {})
        translate = Translator(self.program, names)
        return [translate(rate) for rate, _ in system.reactions]

    def _derivatives(self, rates: list[Dual]) -> list[Products]:
        terms: list[Products] = [[] for _ in self.state]
        for rate, (_, changes) in zip(rates, self.system.reactions, strict=True):
            for species, change in changes:
                terms[species].append((rate.value, change))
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
        rates = self._rates(self.state, layout.ELAPSED, slopes=True)
        for rate, (_, changes) in zip(rates, self.system.reactions, strict=True):
            for name, slope in rate.slopes.items():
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
        sizes = [compute("max", compute("abs", y), compute("abs", z)) for y, z in zip(self.state, new, strict=True)]
        largest: Operand = layout.LARGEST
        for size in sizes:
            largest = compute("max", largest, size)
        floor = program.fma(largest, layout.ATOL_SHARE, program.add(layout.ATOL, _TINY))
        ratios = [
            compute("/", estimate, program.fma(size, layout.RTOL, floor))
            for estimate, size in zip(stages[-1], sizes, strict=True)
        ]
        error = program.multiply(program.dot((ratio, ratio) for ratio in ratios), 1 / max(self.size, 1))
        kinks, end_slopes = self._write_dense_output(stages, new, sizes, floor)
        error = compute("max", kinks, error)
        # A negative pivot means growth faster than the step can follow, which an implicit step would damp
        # away unseen. A sum that is NaN or infinite fails the comparison below by itself.
        error = compute("if", compute("<", self.least_pivot, 0.0), _MOST_SHRINK**-8, error)
        accepted = compute("<=", error, 1.0)

        for slot, value in zip([*self.state, *self.last_slopes], [*new, *end_slopes], strict=True):
            program.assign(slot, compute("if", accepted, value, slot))

        remaining = program.subtract(layout.SPAN, layout.ELAPSED)
        reached = compute(
            "if", compute("<", layout.STEP, remaining), program.add(layout.ELAPSED, layout.STEP), layout.SPAN
        )
        updates = {
            layout.LARGEST: compute("if", accepted, largest, layout.LARGEST),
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
        self, stages: list[list[int]], new: list[Operand], sizes: list[Operand], floor: Operand
    ) -> tuple[Operand, list[Operand]]:
        """Gives the interpolation's largest squared error ratio, and each readout's slope at the step's end.

        A fast species follows the slow ones exactly at the ends of a step, however long that is, so the method's
        own estimate does not see what it does in between. The kink where two steps' curves meet does.
        """
        program, compute = self.program, self.program.compute
        vectors: list[Sequence[Operand]] = [self.state, new, *stages[:-1]]
        worst: Operand = 0.0
        end_slopes = []
        for slots, last_slope, readout in zip(self.dense, self.last_slopes, self.system.readouts, strict=True):
            start, end, *along = (program.dot((vector[i], weight) for i, weight in readout) for vector in vectors)
            bend, twist = (program.dot(zip(along, row, strict=True)) for row in rodas4.DENSE)
            for slot, value in zip(slots, (start, end, bend, twist), strict=True):
                program.assign(slot, value)
            rise = program.subtract(end, start)
            end_slopes.append(program.multiply(program.subtract(rise, program.add(bend, twist)), self.inverse_step))
            kink = program.subtract(program.add(rise, bend), program.multiply(last_slope, layout.STEP))
            size = program.dot((sizes[i], abs(weight)) for i, weight in readout)
            ratio = compute("/", kink, program.fma(size, layout.RTOL, floor))
            worst = compute("max", program.multiply(ratio, ratio), worst)
        # A cell's first step has none before it, and is tiny.
        return compute("if", layout.LAST_STEP, program.multiply(worst, _ERROR_PER_KINK**2), 0.0), end_slopes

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
