"""Turns a settings class into a command's options, and a TOML file into its defaults."""

import difflib
import functools
import inspect
import os
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import typer
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from personrec.errors import SetupError
from personrec_services.logs import start_logging
from personrec_services.settings import Settings

Kind = TypeVar("Kind", bound=Settings)
_CONFIG = typer.Option("--config", envvar="PERSONREC_CONFIG", help="A TOML file of settings.", metavar="FILE")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _kinds(kind: type[Settings]) -> Iterator[type[Settings]]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _kinds(subclass)


def setting_names() -> set[str]:
    return {name for kind in _kinds(Settings) for name in kind.model_fields}


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SetupError(f"The settings file {path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise SetupError(f"The settings file {path} is not UTF-8 text; save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"The settings file {path} is not TOML: {error}.") from None
    values = {key.replace("-", "_"): value for key, value in table.items()}
    # One file may serve several commands, so a key is a mistake only if no command knows it.
    known = setting_names()
    for key in values.keys() - known:
        guess = "".join(f"; did you mean {name}?" for name in difflib.get_close_matches(key, known, 1))
        raise SetupError(f"The settings file {path} has the unknown key {key!r}{guess or '.'}")
    return values


def load(kind: type[Kind], given: dict[str, Any], config: Path | None = None) -> Kind:
    filed = _read_toml(config) if config else {}
    unset = {name: value for name, value in filed.items() if not os.environ.get(f"PERSONREC_{name.upper()}")}
    try:
        return kind(**{**unset, **given})
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:
            raise SetupError(f"The settings do not fit together: {first['msg']}.") from None
        name = str(first["loc"][0])
        places = f"{_flag(name)} (or PERSONREC_{name.upper()}, or {name} in the settings file)"
        if first["type"] == "missing":
            raise SetupError(f"Set {places}. {kind.model_fields[name].description}") from None
        raise SetupError(f"The value of {places} is wrong: {first['msg']}.") from None


def _choices(annotation: object) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def _option(name: str, field: FieldInfo) -> inspect.Parameter:
    """Options are plain text with no default: pydantic alone converts, checks and fills in."""
    is_flag = field.annotation is bool
    text: Any = (
        bool | None if is_flag else list[str] | None if get_origin(field.annotation) is tuple else str | None
    )
    has_default = (
        not field.is_required() and field.default_factory is None and field.default not in (None, ())
    )
    option = typer.Option(
        f"{_flag(name)}/--no-{_flag(name)[2:]}" if is_flag and field.default else _flag(name),
        help=field.description,
        metavar="|".join(_choices(field.annotation)) or None,
        show_default=str(field.default) if has_default and not is_flag else False,
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[text, option]
    )


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter, `settings`, with an option for each of its fields."""
    kind = get_type_hints(command)["settings"]

    @functools.wraps(command)
    def run(config: Path | None = None, **arguments: Any) -> None:
        given = {
            name: value for name in kind.model_fields if (value := arguments.pop(name)) not in (None, [])
        }
        settings = load(kind, given, config)
        start_logging(settings.log_level)
        command(settings, **arguments)

    parameters = [
        *list(inspect.signature(command).parameters.values())[1:],
        *(_option(name, field) for name, field in reversed(kind.model_fields.items())),
        inspect.Parameter(
            "config", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[Path | None, _CONFIG]
        ),
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
