package isolet

// The Go types for Python's values, and the reading of the tagged JSON of docs/values.md.

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
)

const tagPrefix = "$py:"

// Set is a set or a frozenset. A map[T]struct{} is one too.
type Set []any

// Dict is a dict that keeps its order, and may have keys of any type.
type Dict []Pair

// Pair is an item of a Dict.
type Pair struct{ Key, Value any }

// Decimal is a decimal.Decimal, as its text.
type Decimal string

// Date is a datetime.date.
type Date struct {
	Year  int
	Month time.Month
	Day   int
}

// Tagged is any other value, in its JSON form: Tagged{"time", "09:30:00"}.
type Tagged struct {
	Tag     string
	Content any
}

// Naive is the location of a datetime that has no time zone. Its offset is that of UTC.
var Naive = time.FixedZone("naive", 0)

func (dict Dict) get(key string) any {
	for _, pair := range dict {
		if pair.Key == key {
			return pair.Value
		}
	}
	return nil
}

type parser struct {
	*json.Decoder
	zones map[string]*time.Location
}

// parse gives every dict as a Dict. Empty text is None.
func parse(text []byte) (any, error) {
	if len(text) == 0 {
		return nil, nil
	}
	p := parser{json.NewDecoder(bytes.NewReader(text)), map[string]*time.Location{}}
	p.UseNumber()
	return p.value()
}

func (p parser) value() (any, error) {
	token, err := p.Token()
	switch token := token.(type) {
	case json.Number:
		if strings.ContainsAny(string(token), ".eE") {
			number, _ := token.Float64() // one that is out of range is an infinity, as in Python
			return number, nil
		}
		return integer(string(token))
	case json.Delim:
		items, err := p.items()
		if token == '[' || err != nil {
			return items, err
		}
		dict := make(Dict, len(items)/2)
		for i := range dict {
			dict[i] = Pair{items[2*i], items[2*i+1]}
		}
		if len(dict) == 1 {
			if tag, ok := strings.CutPrefix(items[0].(string), tagPrefix); ok {
				return p.tagged(tag, items[1])
			}
		}
		return dict, nil
	}
	return token, err
}

// items reads up to a closing bracket. The names in an object count as items.
func (p parser) items() ([]any, error) {
	items := []any{}
	for p.More() {
		item, err := p.value()
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := p.Token()
	return items, err
}

func integer(digits string) (any, error) {
	if small, err := strconv.ParseInt(digits, 0, 64); err == nil {
		return small, nil
	}
	if large, ok := new(big.Int).SetString(digits, 0); ok {
		return large, nil
	}
	return nil, fmt.Errorf("%.40q is not an integer", digits)
}

func (p parser) tagged(tag string, content any) (any, error) {
	text, isText := content.(string)
	items, isList := content.([]any)
	switch {
	case tag == "tuple" && isList:
		return items, nil
	case (tag == "set" || tag == "frozenset") && isList:
		return Set(items), nil
	case tag == "dict" && isList:
		return dictOf(items)
	case (tag == "bytes" || tag == "bytearray") && isText:
		return base64.StdEncoding.DecodeString(text)
	case tag == "str" && isText:
		decoded, err := base64.StdEncoding.DecodeString(text)
		return string(decoded), err
	case tag == "int" && isText:
		return integer(text)
	case tag == "float" && isText:
		return strconv.ParseFloat(text, 64)
	case tag == "decimal" && isText:
		return Decimal(text), nil
	case tag == "date" && isText:
		day, err := time.Parse(time.DateOnly, text)
		return Date{day.Year(), day.Month(), day.Day()}, err
	case tag == "datetime":
		if moment, ok := p.moment(content); ok {
			return moment, nil
		}
	case tag == "timedelta":
		if duration, ok := durationOf(items); ok {
			return duration, nil
		}
	}
	return Tagged{tag, plain(content)}, nil
}

func dictOf(items []any) (Dict, error) {
	dict := make(Dict, len(items))
	for i, item := range items {
		pair, _ := item.([]any)
		if len(pair) != 2 {
			return nil, fmt.Errorf("item %d of a dict is not a pair", i)
		}
		dict[i] = Pair{pair[0], pair[1]}
	}
	return dict, nil
}

func durationOf(parts []any) (time.Duration, bool) {
	units := []time.Duration{24 * time.Hour, time.Second, time.Microsecond}
	var sum time.Duration
	var estimate float64
	for i := range min(len(parts), len(units)) {
		count, _ := parts[i].(int64)
		sum += time.Duration(count) * units[i]
		estimate += math.Abs(float64(count)) * float64(units[i])
	}
	return sum, len(parts) == len(units) && estimate < math.MaxInt64
}

const (
	naiveLayout = "2006-01-02T15:04:05.999999"
	mostZones   = 1024
)

func (p parser) moment(content any) (time.Time, bool) {
	detail, _ := content.(Dict)
	if detail != nil {
		content = detail.get("iso")
	}
	iso, _ := content.(string)
	if moment, err := time.ParseInLocation(naiveLayout, iso, Naive); err == nil {
		return moment, true
	}
	moment, err := time.ParseInLocation(naiveLayout+"-07:00", iso, time.UTC)
	if err != nil {
		moment, err = time.ParseInLocation(naiveLayout+"-07:00:00", iso, time.UTC)
	}
	_, offset := moment.Zone()
	if name, ok := detail.get("name").(string); ok {
		moment = moment.In(time.FixedZone(name, offset))
	}
	// A zone is taken only if this machine's rules give it the same offset.
	if zone := p.zone(detail.get("zone")); zone != nil {
		if _, here := moment.In(zone).Zone(); here == offset {
			moment = moment.In(zone)
		}
	}
	return moment, err == nil
}

func (p parser) zone(key any) *time.Location {
	name, _ := key.(string)
	if _, known := p.zones[name]; !known && name != "" && name != "Local" && len(p.zones) < mostZones {
		p.zones[name], _ = time.LoadLocation(name)
	}
	return p.zones[name]
}

// plain copies what parse gave, with a map for each dict whose keys are all strings.
func plain(value any) any {
	switch value := value.(type) {
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = plain(item)
		}
		return items
	case Set:
		return Set(plain([]any(value)).([]any))
	case Dict:
		dict, members := plainPairs(value), map[string]any{}
		for _, pair := range dict {
			key, ok := pair.Key.(string)
			if !ok {
				return dict
			}
			members[key] = pair.Value
		}
		return members
	}
	return value
}

func plainPairs(dict Dict) Dict {
	pairs := make(Dict, len(dict))
	for i, pair := range dict {
		pairs[i] = Pair{plain(pair.Key), plain(pair.Value)}
	}
	return pairs
}
