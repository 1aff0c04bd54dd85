"""An SBML file as one flat, valid libSBML document, with nothing in it that hpcmm cannot simulate."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import libsbml

from hpcmm.errors import InputError
from hpcmm.network.model import require_size

_PACKAGES_WITHOUT_DYNAMICS = ("layout", "render", "groups", "l3v2extendedmath")
# Metadata identifiers, annotations, SBO terms and notes describe a model, and play no part in it.
_DESCRIPTIVE = {*range(10307, 10310), *range(10401, 10405), *range(10701, 10806), *range(99401, 99408)}


def read_document(path: Path) -> Any:
    document = libsbml.readSBMLFromFile(str(path))
    _require_valid(document, path)
    if document.getModel() is None:
        raise InputError(f"{path} holds no model. Export the model again.")
    if document.isPackageEnabled("comp"):
        _flatten(document, path)
    model = document.getModel()
    require_size(path.name, model.getNumSpecies(), model.getNumReactions())
    for construct in _unsupported(document, model):
        raise InputError(f"{path}: {construct} is not supported. Write the model without it.")
    return document


def _require_valid(document: Any, path: Path) -> None:
    for error in map(document.getError, range(document.getNumErrors())):
        is_harmless = error.getErrorId() in _DESCRIPTIVE or error.getPackage() in ("layout", "render", "groups")
        is_preamble = error.getErrorId() == libsbml.CompModelFlatteningFailed  # the cause comes next
        if error.getSeverity() >= libsbml.LIBSBML_SEV_ERROR and not (is_harmless or is_preamble):
            message = " ".join(error.getMessage().split())[:400]
            raise InputError(f"{path}, line {error.getLine()}: not valid SBML: {message} Correct the file.")


def _flatten(document: Any, path: Path) -> None:
    options = libsbml.ConversionProperties()
    options.addOption("flatten comp", True)
    options.addOption("basePath", str(path.absolute().parent))
    options.addOption("performValidation", False)
    # What cannot be flattened must stay, to be refused by name.
    options.addOption("abortIfUnflattenable", "none")
    options.addOption("stripUnflattenablePackages", False)
    if document.convert(options) != libsbml.LIBSBML_OPERATION_SUCCESS:
        _require_valid(document, path)
        raise InputError(f"{path}: libSBML cannot flatten its submodels. Check that the files that it names exist.")


def _unsupported(document: Any, model: Any) -> Iterator[str]:
    # Editors declare packages that they do not use.
    used = {element.getPackageName() for element in model.getListOfAllElements()} - {"core"}
    unknown = map(document.getUnknownPackagePrefix, range(document.getNumUnknownPackages()))
    used |= {name for name in unknown if document.getPackageRequired(name)}
    yield from (f"the '{name}' package" for name in sorted(used) if name not in _PACKAGES_WITHOUT_DYNAMICS)
    yield from ("an algebraic rule" for rule in model.getListOfRules() if rule.isAlgebraic() and rule.isSetMath())
    yield from ("a constraint" for constraint in model.getListOfConstraints() if constraint.isSetMath())
    yield from (f"the fast reaction '{r.getId()}'" for r in model.getListOfReactions() if r.getFast())
