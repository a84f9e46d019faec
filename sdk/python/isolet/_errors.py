"""Misuse and host failure. A program's own failure is never raised: it is the result's `error`."""


class IsoletError(Exception):
    """The base of the errors that the library reports."""


class ArgumentError(IsoletError, ValueError):
    """An argument is wrong, or past a limit."""


class StateError(IsoletError, RuntimeError):
    """The object cannot do this now: it is closed, busy, paused or not paused."""


class ImageError(IsoletError):
    """The image is missing or damaged."""


class VerifyError(IsoletError):
    """With `verify`, a restored isolate differed from the image."""


class SavedStateError(IsoletError, ValueError):
    """Saved bytes are truncated, altered, too large or too new."""

    @property
    def whole(self) -> int:
        """Of a session that was saved in pieces: how many of the first bytes can still be loaded. Otherwise 0."""
        count = str(self).partition("; only its first ")[2].partition(" ")[0]
        return int(count) if count.isdigit() else 0


class DivergenceError(SavedStateError):
    """Replaying saved state went another way than the original."""


class DivergenceWarning(UserWarning):
    """Saved state was opened although its replay went another way, so it may have changed."""


class ConflictError(IsoletError):
    """A file that `apply` was to replace has changed on the host since the program read it."""


class ModuleError(IsoletError, ValueError):
    """A compiled program is not valid."""


class IsolatedRunError(IsoletError):
    """What the isolated-run interface calls an exception. Its text is the interface's message.

    `code` is a stable name for the cause, such as "digest_mismatch".
    """

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (str(self), self.code)


# By isolet_status.
_CLASSES: dict[int, type[Exception]] = {
    1: ArgumentError,
    2: StateError,
    3: ArgumentError,
    4: MemoryError,
    6: ImageError,
    7: VerifyError,
    8: SavedStateError,
    9: DivergenceError,
    10: ModuleError,
    11: ConflictError,
}


class Deferred(Exception):
    """An adapter's tool raises this to leave its call for later. The native module notes which call that is."""

    deferred_call: int | None = None


def class_for(status: int) -> type[Exception]:
    return _CLASSES.get(status, IsoletError)


def warn(message: str) -> None:
    """Issues a DivergenceWarning from the line that called this package."""
    import sys
    import warnings

    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    # Without a registry, the same words about a second session are shown too.
    warnings.warn_explicit(
        message,
        DivergenceWarning,
        frame.f_code.co_filename,
        frame.f_lineno,
        frame.f_globals.get("__name__", ""),
    )
