package isolet_test

import (
	"context"
	"errors"
	"math/big"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"isolet"
)

type Query struct {
	Limit *int   `json:"limit"`
	From  string `json:"from" description:"A name."`
}

var find = isolet.Tool{Name: "find", Description: "Finds records.", Func: func(_ context.Context, query Query) ([]Record, error) {
	if query.Limit == nil {
		return nil, errors.New("none for " + query.From)
	}
	return make([]Record, *query.Limit), nil
}}

func TestStubsComeFromTypes(t *testing.T) {
	wait := isolet.Tool{Name: "wait", Awaitable: true, Params: []string{"until", "n", "data"}, Func: func(time.Time, *big.Int, []byte) {}}
	equal(t, must(shared.Stubs(ctx, []isolet.Tool{find, wait, {Name: "ask"}})), `from __future__ import annotations
from datetime import datetime
from typing import Any, NotRequired, TypedDict

class Record(TypedDict):
    id: int
    tags: set[str]
    grid: dict[list[int], float]
    address: str
    raw: Any
    next: NotRequired[Record | None]  # The one after.

def find(from_: str, limit: int | None = ...) -> list[Record]:
    """Finds records.

    from_: A name.
    """

async def wait(until: datetime, n: int, data: bytes) -> None: ...

def ask(*args, **kwargs): ...
`)
	equal(t, strings.Contains(must(shared.Prompt(ctx, []isolet.Tool{find}, nil)), "starts afresh"), true)
}

func TestACallIsBoundToItsTypes(t *testing.T) {
	equal(t, valueOf(shared.Run(ctx, "len(find('a', 1) + find(limit=2, from_='b'))", with(find))), int64(3))
	for source, words := range map[string]string{
		"find('a')":            "none for a",
		"find()":               `find\(\): arguments\["from"\] is missing`,
		"find('a', 1, 2)":      "at most 2 positional",
		"find('a', from_='b')": "from_ is given twice",
		"find('a', size=1)":    "no argument 'size'",
		"find('a', '1')":       `\["limit"\] must be int, not str`,
		"find('a', -1)":        `find\(\) panicked`,
	} {
		matches(t, failure(shared.Run(ctx, source, with(find))), "^ToolError: .*"+words)
	}
}

func TestAWrongToolIsRefused(t *testing.T) {
	for words, tool := range map[string]isolet.Tool{
		"must be a function":         {Func: 1},
		"has 1 parameters":           {Func: func(int) {}},
		"as many different names":    {Func: func(int, int) {}, Params: []string{"a", "a"}},
		"one value and an error":     {Func: func() (a, b int) { return }},
		"type chan int cannot cross": {Func: func() chan int { return nil }},
	} {
		matches(t, failure(shared.Run(ctx, "1", with(tool))), words)
	}
}

func TestAnAnswerThatIsTooLargeFailsOnlyItsCall(t *testing.T) {
	large := isolet.Tool{Name: "large", Func: func() string { return strings.Repeat("x", 3<<20) }}
	client := open(t, isolet.Options{Args: []string{"--max-body", "1"}})
	matches(t, failure(client.Run(ctx, "large()", with(large))), "^ToolError: .*limit")
}

func TestEarlyReadsAreInFlightTogetherAndWastedOnesAreCancelled(t *testing.T) {
	var begun, cancelled atomic.Int32
	read := isolet.Tool{Name: "read", Early: true, Params: []string{"n"}, Func: func(ctx context.Context, n int) bool {
		begun.Add(1)
		if until(func() bool { return begun.Load() == 8 }); n > 4 {
			<-ctx.Done()
			cancelled.Add(1)
		}
		return n == 4
	}}
	result := must(shared.Run(ctx, "for n in range(8):\n    if read(n): break\nn", with(read)))
	until(func() bool { return cancelled.Load() == 3 })
	equal(t, []any{result.Value, result.Stats.EarlyClaimed, result.Stats.EarlyWasted}, []any{int64(4), 4, 3})
	equal(t, []any{result.Calls[4].Args, result.Calls[4].State}, []any{[]any{int64(4)}, "answered"})
}

func TestAtMost64CallsAreInFlight(t *testing.T) {
	var begun atomic.Int32
	var atRelease int32
	release := make(chan struct{})
	go func() {
		until(func() bool { return begun.Load() >= 64 })
		time.Sleep(100 * time.Millisecond)
		atRelease = begun.Load()
		close(release)
	}()
	f := isolet.Tool{Name: "f", Awaitable: true, Func: func() int { begun.Add(1); <-release; return 1 }}
	equal(t, valueOf(shared.Run(ctx, "import asyncio\nsum(await asyncio.gather(*[f() for _ in range(500)]))", with(f))), int64(500))
	equal(t, atRelease, int32(64))
}

func TestOutputDisplaysAndFilesAddUpOverTheCalls(t *testing.T) {
	source := "print(1); display(2); open('a', 'w').write('é'); f(); print(3); display(4); open('b', 'wb').write(b'\\xff'); {'b': 1, 'a': 2}"
	result := must(shared.Run(ctx, source, with(isolet.Tool{Name: "f", Func: func() {}})))
	equal(t, result.Files, map[string][]byte{"a": []byte("é"), "b": {255}})
	equal(t, result.Report(), "1\n3\n2\n4\n"+`{"b":1,"a":2}`)
}

func TestARunPausesAndGoesOnHereOrInAnotherService(t *testing.T) {
	options := with(
		isolet.Tool{Name: "refund", Params: []string{"dollars"}, Func: (func(float64) string)(nil)},
		isolet.Tool{Name: "fee", Func: func() int { return 1 }},
	)
	paused := must(shared.Run(ctx, "[refund(fee()), fee()]", options))
	equal(t, paused.Pending, []isolet.Call{{ID: 2, Name: "refund", Args: []any{int64(1)}, Kwargs: map[string]any{}, Input: map[string]any{"dollars": int64(1)}, State: "open"}})
	matches(t, failure(paused.Resume(ctx, map[int]any{7: 0})), "no pending call")
	saved := must(paused.Dump(ctx))
	equal(t, valueOf(paused.Resume(ctx, map[int]any{2: "done"})), []any{"done", int64(1)})
	other := open(t, isolet.Options{})
	matches(t, failure(other.Resume(ctx, saved, map[int]any{2: errors.New("denied")}, nil)), "^ToolError: denied")
	matches(t, failure(shared.Run(ctx, "refund('lots')", options)), "must be float, not str")
}
