"""Each configuration in which Isolet uses Wasmtime, as a process that runs modules (see runner.c)."""

import contextlib
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PATCHED, STOCK = ROOT / "build/engine/patched", ROOT / "build/engine/stock"


@dataclass(frozen=True)
class Configuration:
    runner: str
    features: str
    options: tuple[str, ...] = ()  # of isolet-compile
    is_large: bool = False


CONFIGURATIONS = {
    "python": Configuration("python", ""),
    "python-exceptions": Configuration("python-exceptions", "exceptions"),
    "small-programs": Configuration("programs", "gc exceptions", ("--optimise",)),
    "large-programs": Configuration("programs", "gc exceptions", ("--optimise",), is_large=True),
    "unoptimised-programs": Configuration("programs", "gc exceptions"),
}

# A custom section of 256 KiB, past which a module gets the register allocator that knows nothing of cold code.
BALLAST = b"\0\x80\x80\x10" + bytes(256 << 10)


def outside(recipe):
    return Path(subprocess.check_output([ROOT / "deps/get", recipe], text=True).strip())


class Child(contextlib.AbstractContextManager):
    """A process that answers each line with a line."""

    def __init__(self, *command):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def ask(self, *words):
        self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n")
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        if not answer.endswith(b"\n"):
            raise ChildProcessError(f"{self.process.args[0]} ended with {self.process.wait()}")
        return answer[:-1].decode(errors="replace")


def inputs():
    return Child(outside("engine-inputs") / "engine-inputs")


class Engine(Child):
    def __init__(self, build, configuration):
        super().__init__(build / "tests/engine/engine-runner", configuration.runner)
        self.compiler = build / "lib/isolet/isolet-compile"
        self.configuration = configuration

    def load(self, slot, module):
        """Programs are compiled as they are in earnest, by the helper."""
        if self.configuration.runner == "programs":
            if self.configuration.is_large and len(module) >= 8:
                module = module[:8] + BALLAST + module[8:]
            command = [self.compiler, *self.configuration.options]
            report = subprocess.run(command, input=module, stdout=subprocess.PIPE, check=True).stdout
            verdict, _ = struct.unpack_from("QQ", report)
            module = report[16:]
            if verdict:
                word = "failed" if verdict == 1 else "refused"
                return f"{word} {module.decode().strip().splitlines()[-1]}"
        return self.ask("load", slot, module.hex() + "-")
