// Compiles the module on stdin, runs it until V8 has optimised it, and prints the seconds of a run in a new instance.
import { readFileSync } from "node:fs";

const module = new WebAssembly.Module(readFileSync(0));

function time(runs) {
  const start = performance.now();
  for (let i = 0; i < runs; i++) new WebAssembly.Instance(module).exports._start();
  return (performance.now() - start) / runs / 1000;
}

time(3);
console.log(time(3));
