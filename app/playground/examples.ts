/** The examples. Each is one or more cells, and may need one of some images. */

export interface Example {
  cells: string[];
  images?: string[];
}

export const FIRST: Example = {
  cells: [
    `celsius = {}
for city in ["Oslo", "Lisbon", "Kyoto", "Cairo", "Perth"]:
    celsius[city] = weather(city)["celsius"]

warmest = max(celsius, key=celsius.get)
print(f"{warmest} is the warmest, at {celsius[warmest]} °C.")
{"city": warmest, "booking": book(warmest)}`,
    `from IPython.display import SVG

bars = "".join(
    f'<text x="8" y="{22 * row + 20}">{city}</text>'
    f'<rect x="64" y="{22 * row + 8}" width="{9 * value}" height="15" fill="teal"/>'
    for row, (city, value) in enumerate(celsius.items())
)
SVG(f'<svg width="320" height="120" font-family="sans-serif" font-size="13">{bars}</svg>')`,
  ],
};

const SALES = `import numpy as np
import pandas as pd

draw = np.random.default_rng(1)
sales = pd.DataFrame({"place": draw.choice(["beach", "station", "park"], 90)})
sales["celsius"] = draw.uniform(12, 34, 90).round(1)
sales["cups"] = (sales["celsius"] * 4 + draw.normal(0, 9, 90)).round()
sales.to_csv("sales.csv", index=False)`;

export const EXAMPLES: Record<string, Example> = {
  "A loop over slow tools": FIRST,
  "A table with pandas": {
    images: ["science", "analysis"],
    cells: [SALES, `pd.read_csv("sales.csv").groupby("place")["cups"].describe().round(1)`],
  },
  "A chart with matplotlib": {
    images: ["analysis"],
    cells: [SALES, `pd.read_csv("sales.csv").plot.scatter("celsius", "cups", title="Iced tea");`],
  },
  "Files and the standard library": {
    cells: [
      `import csv, sqlite3

db = sqlite3.connect(":memory:")
db.execute("create table fares (city, dollars)")
db.executemany("insert into fares values (?, ?)", [(city, fare(city)) for city in ["Kyoto", "Oslo", "Lima"]])
cheapest = db.execute("select * from fares order by dollars limit 2").fetchall()
with open("fares.csv", "w", newline="") as file:
    csv.writer(file).writerows(cheapest)
cheapest`,
    ],
  },
  "Output as it comes": {
    cells: [
      `import sys, time

for step in range(3):
    print("step", step)
    time.sleep(0.4)
print("that was slow", file=sys.stderr)`,
    ],
  },
  "A tool that fails": {
    cells: [
      `try:
    weather("Atlantis")
except ToolError as error:
    print("The tool said:", error)

fare("Atlantis")`,
    ],
  },
  "No way out": {
    cells: [
      `import os
print(os.getcwd(), os.listdir())

import socket
socket.socket()`,
    ],
  },
};
