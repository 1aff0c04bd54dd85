"""What a user is told of a fault."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from hpcmm.errors import HpcmmError, InputError
from hpcmm.team import ALONE, working_as

Result = TypeVar("Result")

# Their messages say enough, so they are shown without a traceback.
EXPECTED = (HpcmmError, OSError, MemoryError)


class SharedRefusal(InputError):
    """Bad input that every rank raises at the same point, so that none is left waiting."""

    is_echo = False  # True on all ranks but the first, which alone need print it.


def explain(error: BaseException) -> str:
    """The message, and any notes that were added on its way up."""
    message = f"Out of memory. {error}" if isinstance(error, MemoryError) else str(error)
    return "\n".join([message, *getattr(error, "__notes__", ())])


def naming_parameters(method: Callable[..., Result]) -> Callable[..., Result]:
    """For a target's method of points, and of other arrays with a row for each. A fault then says which caused it."""

    @wraps(method)
    def named(target: Any, points: Any, *arrays: Any, **options: Any) -> Result:
        try:
            return method(target, points, *arrays, **options)
        except MemoryError:
            raise
        except Exception as error:
            culprit, words = 0, "No parameter set causes this alone. The first of the batch was"
            for row in range(len(points)):
                try:
                    with working_as(ALONE):
                        method(target, *(array[row : row + 1] for array in (points, *arrays)), **options)
                except Exception:
                    culprit, words = row, "The parameters were"
                    break
            for row in target.priors.to_natural(points[culprit : culprit + 1]).tolist():
                error.add_note(f"{words}: {', '.join(map('{} = {!r}'.format, target.priors.names, row))}")
            raise

    return named
