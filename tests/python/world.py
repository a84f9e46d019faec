"""Tools for the tests of early reads, and a way to count round trips without a clock."""

import isolet

READS = (
    "weather",
    "team",
    "expenses",
    "budget",
    "page",
    "chapter",
    "get",
    "missing",
    "status",
    "output",
    "span",
    "broken",
)


class World:
    def __init__(self):
        self.store = {"a": 1, "b": 2}
        self.polls = 0
        self.writes = []

    def weather(self, city):
        return {"city": city, "temp": len(city) * 4, "tags": ["dry", "calm"]}

    def team(self, name):
        return [{"id": f"{name}-{i}", "level": i % 3} for i in range(12)]

    def expenses(self, user, quarter="Q3"):
        return [{"amount": 100 * (len(user) + i), "ok": i != 1} for i in range(4)]

    def budget(self, level):
        return {"limit": 1900 + 200 * level}

    def page(self, cursor=0):
        return {"items": [cursor, cursor + 1], "next": cursor + 2 if cursor < 6 else None}

    def chapter(self, number, count=9):
        return [number] * 2 if number < count else []

    def get(self, key):
        return self.store.get(key)

    def missing(self, key):
        return None if key == "b" else {"key": key}

    def status(self, job):
        self.polls += 1
        return "done" if self.polls >= 3 else "busy"

    def output(self, job):
        return "final" if self.polls >= 3 else None

    def span(self, city):
        return len(city), len(city) * 2, city

    def broken(self, key):
        raise LookupError(f"no {key}")

    def put(self, key, value):
        self.writes.append((key, value))
        self.store[key] = value
        return True

    def tools(self, wrap=lambda function: function, **options):
        names = (*READS, "put")
        return [
            isolet.Tool(wrap(getattr(self, name)), name=name, early=name in READS, **options)
            for name in names
        ]

    def answer(self, call):
        try:
            return getattr(self, call.name)(*call.args, **call.kwargs)
        except Exception as error:
            return error

    def count_rounds(self, source, session=None, **options):
        """Every tool pauses, so each pause is one round trip. Returns the result and the calls of each round."""
        session = session or isolet.Session()
        result, rounds = session.run(source, tools=self.tools(lambda function: None, **options)), []
        while result.pending:
            rounds.append(result.pending)
            result = session.resume({call.id: self.answer(call) for call in result.pending})
        return result, rounds
