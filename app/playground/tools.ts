/** The tools that this page answers itself, with made-up data. */
import { sleep } from "./dom";
import { type Call, service, type Tool } from "./service";

export const LATENCY_MS = 150;
const DEGREES = new Map(Object.entries({ Oslo: 4, Lisbon: 19, Kyoto: 15, Cairo: 24, Lima: 21, Perth: 27 }));
export const CITIES = [...DEGREES.keys()].join(", ");

const TOOLS: { tool: Tool; answer: (city: string, degrees: number) => unknown }[] = [
  {
    tool: {
      name: "weather",
      signature: "(city: str) -> dict",
      description: "Reads the weather.",
      early: true,
    },
    answer: (city, celsius) => ({ city, celsius }),
  },
  {
    tool: {
      name: "fare",
      signature: "(city: str) -> int",
      description: "Reads a fare, in dollars.",
      early: true,
    },
    answer: (_, degrees) => 180 + 23 * degrees,
  },
  {
    tool: { name: "book", signature: "(city: str) -> str", description: "Acts, so it never starts early." },
    answer: (_, degrees) => `TRIP-${String(1000 + degrees)}`,
  },
];

/** One of the operator's with the same name comes first. */
export function demoTools(): Tool[] {
  return TOOLS.map(({ tool }) => tool).filter(
    ({ name }) => !service.offer?.tools.some((real) => real.name === name),
  );
}

/** The service has checked the arguments against the signature. */
export async function answer({ id, name, args, kwargs }: Call): Promise<object> {
  await sleep(LATENCY_MS);
  const city = (args?.[0] ?? kwargs?.city) as string;
  const degrees = DEGREES.get(city);
  if (degrees === undefined)
    return { id, error: `there is no city named ${JSON.stringify(city)}; the cities are ${CITIES}` };
  return { id, value: TOOLS.find(({ tool }) => tool.name === name)?.answer(city, degrees) };
}
