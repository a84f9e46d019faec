import json
import re
from collections import defaultdict
from datetime import date

rows = []
for name in ["north", "south", "west"]:
    batch = list_orders(region=name)
    rows.extend(batch)

pattern = re.compile(r"^SKU-(\d+)$")
spent = defaultdict(int)
for row in rows:
    is_recent = date.fromisoformat(row["day"]) >= date(2026, 3, 1)
    if row["status"] == "paid" and is_recent and pattern.match(row["sku"]):
        spent[row["customer"]] += row["cents"]

best = sorted(spent.items(), key=lambda pair: (-pair[1], pair[0]))
{"orders": len(rows), "customers": len(spent), "top": json.dumps(best[:3])}
