"""A program as a model might write it. It runs inside the sandbox, with orders.csv and two tools:

exchange_rate(currency: str) -> float    dollars for one unit of the currency
notify(text: str) -> None
"""

import csv
from collections import Counter

with open("orders.csv", newline="", encoding="utf-8-sig") as file:
    orders = list(csv.DictReader(file))

rates = {currency: exchange_rate(currency) for currency in sorted({order["currency"] for order in orders})}

revenue = Counter()
for order in orders:
    revenue[order["product"]] += (
        int(order["quantity"]) * float(order["unit_price"]) * rates[order["currency"]]
    )

with open("revenue.csv", "w", newline="") as file:
    writer = csv.writer(file)
    writer.writerow(["product", "dollars"])
    for product, dollars in revenue.most_common():
        writer.writerow([product, f"{dollars:.2f}"])
        print(f"{product:<15}{dollars:>10,.2f}")

total = round(revenue.total(), 2)
notify(f"{len(orders)} orders brought in ${total:,.2f}")

{"orders": len(orders), "total": total, "best": revenue.most_common(1)[0][0]}
