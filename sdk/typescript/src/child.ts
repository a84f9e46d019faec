/** A private `isolet serve`. Node's modules are not imported, so that the SDK can be bundled for other runtimes. */
import type { Socket } from "node:net";

export interface Child {
  url: string;
  token: string;
  ended: Promise<void>;
  stop(): Promise<void>;
}

/** The service stops when its stdin closes, so it cannot outlive this process. Nor does it keep this one alive. */
export function startChild(command: string | undefined, args: readonly string[]): Promise<Child> {
  const processes = globalThis.process?.getBuiltinModule?.("node:child_process");
  if (!processes)
    return Promise.reject(new Error("this runtime cannot start a service; give Isolet the url of one"));
  const program = command ?? (process.env.ISOLET_COMMAND || "isolet");
  const token = crypto.randomUUID();
  const child = processes.spawn(
    program,
    ["serve", "--child", "--listen", "127.0.0.1:0", "--idle", "inf", ...args],
    {
      env: { ...process.env, ISOLET_TOKEN: token },
      stdio: ["pipe", "inherit", "pipe"],
    },
  );
  const ended = new Promise<void>((resolve) => child.once("exit", () => resolve()));
  const stop = (): Promise<void> => {
    child.ref();
    child.stdin.destroy();
    return ended;
  };
  return new Promise((resolve, reject) => {
    let log = "";
    const listen = (text: string): void => {
      log += text;
      const [line, url] = /^isolet: listening on (\S+)\n/m.exec(log) ?? [];
      if (!line || !url) return;
      child.stderr.off("data", listen).on("data", (more: string) => process.stderr.write(more));
      process.stderr.write(log.replace(line, ""));
      for (const handle of [child, child.stdin as Socket, child.stderr as Socket]) handle.unref();
      resolve({ url, token, ended, stop });
    };
    child.once("error", (cause) => {
      const advice = "install it, name it in ISOLET_COMMAND, or give Isolet the url of a service";
      reject(new Error(`cannot start '${program}' (${cause.message}); ${advice}`, { cause }));
    });
    child.once("close", () => reject(new Error(`'${program} serve' did not start: ${log.trim()}`)));
    child.stderr?.setEncoding("utf8").on("data", listen);
  });
}
