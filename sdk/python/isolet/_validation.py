"""`Tool(validate=True)` for a function: pydantic checks each argument against its annotation, and converts it."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable
from types import GenericAlias
from typing import Any

try:
    import pydantic
    from pydantic.fields import FieldInfo
except ImportError as error:
    raise ImportError('validate=True needs pydantic: install Isolet with its "validate" extra') from error

_MOST_FAULTS = 5


def _adapter(annotation: Any) -> pydantic.TypeAdapter[Any]:
    """A model refuses a configuration from outside, unless it is inside another type."""
    return pydantic.TypeAdapter(tuple[annotation], config=pydantic.ConfigDict(arbitrary_types_allowed=True))


class Validated:
    """Calls `function` with converted arguments. `signature` has the parameters that a program may give."""

    def __init__(
        self, function: Callable[..., Any], name: str, signature: inspect.Signature, names: Any
    ) -> None:
        self.__wrapped__, self._name, self._signature = function, name, signature
        self._hints = {}
        for each in signature.parameters.values():
            holder = type(
                "Holder",
                (),
                {"__annotations__": {"it": Any if each.annotation is each.empty else each.annotation}},
            )
            try:
                hint = typing.get_type_hints(holder, dict(names), {}, include_extras=True)["it"]
            except NameError as error:
                raise TypeError(f"cannot validate the argument {each.name!r} of {name!r}: {error}") from None
            hint = typing.Annotated[hint, each.default] if isinstance(each.default, FieldInfo) else hint
            many: dict[object, Any] = {
                each.VAR_POSITIONAL: GenericAlias(tuple, (hint, ...)),
                each.VAR_KEYWORD: GenericAlias(dict, (str, hint)),
            }
            self._hints[each.name] = many.get(each.kind, hint)
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_adapters"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._adapters = {name: _adapter(hint) for name, hint in self._hints.items()}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._name}(): {error}") from None
        faults = []
        for name, value in bound.arguments.items():
            if value is None and self._signature.parameters[name].default is None:
                continue
            try:
                [bound.arguments[name]] = self._adapters[name].validate_python((value,), by_name=True)
            except pydantic.ValidationError as error:
                for fault in error.errors(include_url=False, include_input=False)[:_MOST_FAULTS]:
                    faults.append(
                        f"{name}{''.join(f'[{key!r:.50}]' for key in fault['loc'][1:])}: {fault['msg']}"
                    )
        for name, each in self._signature.parameters.items():
            if name not in bound.arguments and isinstance(each.default, FieldInfo):
                faults += [f"{name} is missing"] * each.default.is_required()
                bound.arguments[name] = each.default.get_default(call_default_factory=True)
        if faults:
            raise TypeError(f"{self._name}(): {'; '.join(faults[:_MOST_FAULTS])}")
        bound.apply_defaults()
        return self.__wrapped__(*bound.args, **bound.kwargs)
