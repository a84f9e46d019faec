package isolet_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"os"
	"testing"
	"time"

	"isolet"
)

var vectors = func() (vectors struct {
	Prelude string
	Values  []struct{ Name, Python, Go string }
	Refused []isolet.Tagged
}) {
	must(0, json.Unmarshal(must(os.ReadFile("../../tests/values.json")), &vectors))
	return vectors
}()

func natives() map[string]any {
	type list = []any
	type members = map[string]any
	one, two := int64(1), int64(2)
	paris := must(time.LoadLocation("Europe/Paris"))
	return members{
		"none": nil, "true": true, "zero": int64(0), "negative": int64(-7),
		"largest safe integer": int64(1<<53 - 1), "past a double": int64(1<<53 + 1), "least of 64 bits": int64(math.MinInt64),
		"past 64 bits": new(big.Int).Lsh(big.NewInt(1), 64), "past 2,048 bits": new(big.Int).Lsh(big.NewInt(-1), 2052),
		"fraction": 0.1, "whole float": 1.0, "minus zero": math.Copysign(0, -1), "large float": float64(1 << 60),
		"tiny float": 5e-324, "nan": math.NaN(), "infinity": math.Inf(1), "minus infinity": math.Inf(-1),
		"text":           "q\"\\/\n\x00\u2028é😀",
		"digits in text": list{`\"`, " 12345678901234567890", new(big.Int).SetUint64(12345678901234567890)},
		"lone surrogate": "\ufeffa\xed\xa0\x80é",
		"bytes":          []byte{0, 255}, "no bytes": []byte{}, "bytearray": []byte("hi"),
		"list": list{one, list{nil}, "a"}, "empty list": list{}, "tuple": list{one, list{two}},
		"set": isolet.Set{one, two}, "empty set": isolet.Set{}, "frozenset": isolet.Set{one},
		"set of a tuple":               isolet.Set{list{one, isolet.Set{two}}},
		"dict":                         members{"a": one, "b": members{}},
		"dict with integer keys":       isolet.Dict{{Key: two, Value: "b"}, {Key: one, Value: "a"}},
		"dict with a tuple key":        isolet.Dict{{Key: list{one, two}, Value: list{int64(3)}}},
		"dict like a tag":              members{"$py:int": one},
		"dict with two such keys":      members{"$py:int": one, "$py:set": two},
		"dict with __proto__":          members{"__proto__": members{"a": one}},
		"dict with a surrogate key":    members{"\xed\xbf\xbf": one},
		"decimal":                      isolet.Decimal("1.10"),
		"date":                         isolet.Date{Year: 2024, Month: 2, Day: 29},
		"first date":                   isolet.Date{Year: 1, Month: 1, Day: 1},
		"time":                         isolet.Tagged{Tag: "time", Content: "09:30:00"},
		"datetime in UTC":              time.Date(2024, 1, 2, 3, 4, 5, 6e6, time.UTC),
		"naive datetime":               time.Date(2024, 1, 2, 3, 4, 5, 6e3, isolet.Naive),
		"datetime with an offset":      time.Date(2024, 1, 2, 0, 0, 0, 0, time.FixedZone("", -5*3600-7)),
		"datetime with a named offset": time.Date(2024, 1, 2, 0, 0, 0, 0, time.FixedZone("JST", 9*3600)),
		"datetime with an offset named like a zone": time.Date(2024, 1, 2, 0, 0, 0, 0, time.FixedZone("Asia/Tokyo", -30)),
		"datetime in a zone":                        time.Date(2024, 10, 27, 0, 30, 0, 0, time.UTC).In(paris),
		"datetime in a fold":                        time.Date(2024, 10, 27, 1, 30, 0, 0, time.UTC).In(paris),
		"timedelta":                                 -time.Microsecond,
		"longest timedelta":                         isolet.Tagged{Tag: "timedelta", Content: list{int64(999999999), int64(86399), int64(999999)}},
	}
}

// exactly tells zeros apart and NaNs alike, and shows a large integer's digits.
func exactly(value any) string {
	if items, ok := value.([]any); ok {
		texts := []string{}
		for _, item := range items {
			texts = append(texts, exactly(item))
		}
		return fmt.Sprint(texts)
	}
	return fmt.Sprintf("%T %#v %v", value, value, value)
}

func TestTheValuesThatAllSDKsShare(t *testing.T) {
	echo := isolet.Tool{Name: "echo", Params: []string{"x"}, Func: func(x any) any { return x }}
	for _, vector := range vectors.Values {
		t.Run(vector.Name, func(t *testing.T) {
			native, isKnown := natives()[vector.Name]
			equal(t, isKnown, true)
			equal(t, exactly(must(shared.Run(ctx, vectors.Prelude+vector.Python, nil)).Value), exactly(native))
			source := fmt.Sprintf("%s[repr(each) for each in (x, echo(%s), %s)]", vectors.Prelude, vector.Python, cmp.Or(vector.Go, vector.Python))
			texts := valueOf(shared.Run(ctx, source, &isolet.RunOptions{Inputs: map[string]any{"x": native}, Tools: []isolet.Tool{echo}})).([]any)
			equal(t, texts[:2], []any{texts[2], texts[2]})
		})
	}
	for _, tagged := range vectors.Refused {
		matches(t, failure(shared.Run(ctx, "x", &isolet.RunOptions{Inputs: map[string]any{"x": tagged}})), "^ValueError")
	}
}

type Base struct {
	ID uint64 `json:"id"`
}

type Record struct {
	*Base
	Tags    map[string]struct{} `json:"tags"`
	Grid    map[[2]int]float32  `json:"grid"`
	Address netip.Addr          `json:"address"`
	Raw     json.RawMessage     `json:"raw"`
	Next    *Record             `json:"next,omitempty" description:"The one after."`
	Secret  string              `json:"-"`
	private int
}

func TestTypesOfYourOwn(t *testing.T) {
	record := Record{
		Base: &Base{math.MaxUint64}, Tags: map[string]struct{}{"a": {}}, Grid: map[[2]int]float32{{1, 2}: 0.1},
		Address: netip.MustParseAddr("::1"), Raw: []byte("[1]"), Secret: "s", private: 1,
	}
	result := must(shared.Run(ctx, "print(x, end=''); x | {'other': 1}", &isolet.RunOptions{Inputs: map[string]any{"x": record}}))
	equal(t, result.Stdout, "{'id': 18446744073709551615, 'tags': {'a'}, 'grid': {(1, 2): 0.1}, 'address': '::1', 'raw': [1]}")
	var back Record
	must(0, result.Decode(&back))
	record.Secret, record.private = "", 0
	equal(t, back, record)

	var untagged struct{ Total int }
	must(0, must(shared.Run(ctx, "{'total': 6}", nil)).Decode(&untagged))
	equal(t, untagged.Total, 6)

	var ordered isolet.Dict
	must(0, must(shared.Run(ctx, "{'b': None, 'a': None}", nil)).Decode(&ordered))
	equal(t, ordered, isolet.Dict{{Key: "b"}, {Key: "a"}})
}

func TestAValueThatDoesNotFitIsNamed(t *testing.T) {
	for source, fault := range map[string]struct {
		target any
		words  string
	}{
		"[1, 300]":          {new([]int8), `the value\[1\] is outside the range of int8`},
		"1e300":             {new(float32), "outside the range of float32"},
		"{1 << 10**6: 0.5}": {new(map[*big.Int]int), `the value\[\.\.\.\] must be int`},
		"1.5":               {new(int), "must be int, not float"},
		"{'id': None}":      {new(Record), `\["id"\] must be int, not None`},
		"{(1,): 2}":         {new(map[any]int), "a key that a Go map cannot hold"},
		"[1]":               {new([2]int), "must have 2 items"},
		"'today'":           {new(time.Time), "must be datetime, not str"},
		"{'address': '?'}":  {new(Record), "cannot be converted"},
		"0":                 {0, "needs a pointer"},
	} {
		matches(t, must(shared.Run(ctx, source, nil)).Decode(fault.target), fault.words)
	}
}

func TestWhatCannotCrossIsNamed(t *testing.T) {
	cycle := &Record{}
	cycle.Next = cycle
	for words, x := range map[string]any{
		`the input x\["rows"\]\[1\] is of type func`: map[string]any{"rows": []any{1, func() {}}},
		"errorString":     errors.New(""),
		"has a cycle":     cycle,
		"is not UTF-8":    "\xff",
		"cannot be a key": map[Base]int{{}: 1},
	} {
		matches(t, failure(shared.Run(ctx, "x", &isolet.RunOptions{Inputs: map[string]any{"x": x}})), words)
	}
}
