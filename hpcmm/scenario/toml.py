"""TOML files checked against a schema, with messages that name the place and the remedy."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, ValidationError, model_validator

from hpcmm.errors import InputError, suggest

Schema = TypeVar("Schema", bound=BaseModel)

_MOST_ERRORS = 5


class Strict(BaseModel):
    """A table that refuses unknown keys with a suggestion."""

    model_config = ConfigDict(extra="forbid", arbitrary_types_allowed=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and cls.model_config.get("extra") == "forbid":
            refuse_unknown_keys(data, list(keys_of(cls)))
        return data


def keys_of(schema: type[BaseModel]) -> Iterator[str]:
    for name, field in schema.model_fields.items():
        alias = field.validation_alias
        yield from map(str, alias.choices if isinstance(alias, AliasChoices) else [alias or name])


def refuse_unknown_keys(data: dict, known: list[str]) -> None:
    for key in data:
        if key not in known:
            raise InputError(f"unknown key '{key}'. {suggest(str(key), known)}")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct that line; text needs quotes.") from None


def validate(schema: type[Schema], data: Any, where: str) -> Schema:
    """`where` names the file, and the table within it if `data` is only a part."""
    try:
        if isinstance(data, dict) and schema.model_config.get("extra") == "forbid":
            refuse_unknown_keys(data, list(keys_of(schema)))
        return schema.model_validate(data)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except ValidationError as error:
        raise InputError("\n".join(_describe(item, where) for item in error.errors()[:_MOST_ERRORS])) from None


def _describe(error: Any, where: str) -> str:
    place = ".".join(map(str, error["loc"]))
    if error["type"] == "missing":
        message = "this key is missing. Add it."
    elif error["type"] == "value_error":
        message = str(error["ctx"]["error"])
    else:
        message = f"{error['msg'].replace('Input should', 'this should', 1)}, not {repr(error['input'])[:80]}."
    return f"{where}{', ' if place else ''}{place}: {message}"
