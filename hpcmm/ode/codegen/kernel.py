"""Machine code for a system: compiled once for each content and CPU type, then loaded from the cache."""

import io
import threading
from dataclasses import replace
from functools import cache, cached_property, lru_cache

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from hpcmm.cache import cached, source_digest
from hpcmm.network.formula import operations_in
from hpcmm.ode.codegen.elementary import write_elementary
from hpcmm.ode.codegen.llvm_ir import DECLARATIONS
from hpcmm.ode.codegen.program import Program
from hpcmm.ode.codegen.step import write_step
from hpcmm.ode.codegen.straight_line import write_straight_line
from hpcmm.ode.codegen.table_driven import write_table
from hpcmm.ode.layout import ROUTINES
from hpcmm.ode.limits import MAY_NEED_LIMITS
from hpcmm.ode.system import System

# Past this many instructions, straight-line code is slow to compile and outgrows the CPU's caches.
STRAIGHT_LINE_LIMIT = 30_000

_llvm_lock = threading.Lock()


class Kernel:
    """The routines of one system, loaded into this process."""

    def __init__(self, archive: bytes) -> None:
        with np.load(io.BytesIO(archive), allow_pickle=False) as stored:
            self.table, self.constants, code = stored["table"], stored["constants"], stored["code"].tobytes()
            self.slots, self.flops_per_step = map(int, stored["counts"])
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.routines = tuple(map(self._engine.get_function_address, ROUTINES))


class Kernels:
    """A system's machine code, loaded when it is first needed.

    `looped` forces or forbids the table-driven form; by default the program's size decides.
    """

    def __init__(self, system: System, looped: bool | None) -> None:
        self._system, self._looped = system, looped

    @cached_property
    def plain(self) -> Kernel:
        with _llvm_lock:
            return _load(self._system, self._looped)

    @cached_property
    def with_limits(self) -> Kernel | None:
        """For the cells in which a rate was NaN. None if no rate can have a limit."""
        if not any(operations_in(rate) & MAY_NEED_LIMITS for rate, _ in self._system.reactions):
            return None
        return Kernels(replace(self._system, takes_limits=True), self._looped).plain

    def __reduce__(self) -> tuple:
        """Machine code stays behind: a worker may have another CPU."""
        return Kernels, (self._system, self._looped)


@cache
def host_cpu() -> tuple[str, str]:
    """LLVM's name for this CPU, and its features."""
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def vector_bits() -> int:
    """The width of the vector registers that the generated code uses."""
    features = host_cpu()[1].split(",")
    return 512 if "+avx512f" in features else 256 if "+avx" in features else 128


@lru_cache(maxsize=64)
def _load(system: System, looped: bool | None) -> Kernel:
    key = repr((system, looped, llvm.get_process_triple(), host_cpu(), llvmlite.__version__, source_digest(__file__)))
    return Kernel(cached("kernels", key, lambda: compile_program(write_step(system, looped is not False), looped)))


def compile_program(program: Program, looped: bool | None) -> bytes:
    if looped is None:
        looped = (
            program.has_tiles or sum(len(program.routines[name]) for name in ("step", "stage")) > STRAIGHT_LINE_LIMIT
        )
    if looped:
        table, constants, functions = write_table(program)
    else:
        table, constants, functions = np.zeros(1, np.int32), np.zeros(0), list(write_straight_line(program))
    if any("@lanes." in function for function in functions):
        functions += write_elementary()
    machine = _target_machine()
    module = llvm.parse_assembly("\n".join([*DECLARATIONS, *functions]))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    code = np.frombuffer(machine.emit_object(module), np.uint8)
    archive = io.BytesIO()
    np.savez(archive, table=table, constants=constants, code=code, counts=[program.slots, program.flops("step")])
    return archive.getvalue()


def _target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = host_cpu()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    # In a long-lived process, code and constants may be loaded over 2 GB apart, which a small code model cannot span.
    return target.create_target_machine(cpu, features, opt=2, reloc="static", codemodel="large", jit=True)
