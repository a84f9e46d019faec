"""What a program may ask of the sandbox's Python."""

from _isolet.testing import forget_modules

__all__ = ["forget_modules"]
