package isolet

// Writing Go's values as tagged JSON.

import (
	"cmp"
	"encoding"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const mostLevels = 1000

var errTooDeep = fmt.Errorf(" has a cycle, or more than %d levels", mostLevels)

// within puts a step before the way down to a value, with which the message of each error here starts.
func within(step any, err error) error {
	if err == nil || err == errTooDeep {
		return err
	}
	if name, ok := step.(string); ok {
		return fmt.Errorf("[%.100q]%w", name, err)
	}
	if reflect.ValueOf(step).CanInt() {
		return fmt.Errorf("[%d]%w", step, err)
	}
	return fmt.Errorf("[...]%w", err) // writing out a program's large integer could take minutes
}

type encoder struct {
	out   []byte
	depth int
	// Python can hash only tuples and frozen sets, so within a key or a set's member, lists and sets are those.
	isKey bool
}

func encode(value any) (json.RawMessage, error) {
	var e encoder
	err := e.value(reflect.ValueOf(value))
	return e.out, err
}

func (e *encoder) put(format string, parts ...any) error {
	e.out = fmt.Appendf(e.out, format, parts...)
	return nil
}

func (e *encoder) tagged(tag string, content any) error {
	return e.wrapped(tag, func() error {
		defer func(was bool) { e.isKey = was }(e.isKey)
		e.isKey = false
		return e.value(reflect.ValueOf(content))
	})
}

func (e *encoder) wrapped(tag string, content func() error) error {
	e.put("{")
	e.text(tagPrefix + tag)
	e.put(":")
	defer e.put("}")
	return content()
}

func (e *encoder) key(key func() error) error {
	defer func(was bool) { e.isKey = was }(e.isKey)
	e.isKey = true
	return key()
}

func (e *encoder) value(v reflect.Value) error {
	for hops := 0; v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface; hops++ {
		if v = v.Elem(); hops > mostLevels {
			return errTooDeep
		}
	}
	if !v.IsValid() {
		return e.put("null")
	}
	if e.depth++; e.depth > mostLevels {
		return errTooDeep
	}
	defer func() { e.depth-- }()
	if v.Type().PkgPath() != "" {
		pointer := reflect.New(v.Type())
		pointer.Elem().Set(v)
		if isDone, err := e.named(pointer.Interface()); isDone {
			return err
		}
	}
	return e.byKind(v)
}

// named writes the types that do not go by their kind.
func (e *encoder) named(pointer any) (bool, error) {
	switch value := pointer.(type) {
	case *big.Int:
		if value.BitLen() > 2048 {
			return true, e.tagged("int", fmt.Sprintf("%#x", value))
		}
		return true, e.put("%d", value)
	case *Set:
		return true, e.set(reflect.ValueOf(*value))
	case *Dict:
		return true, e.dict(*value)
	case *Decimal:
		return true, e.tagged("decimal", string(*value))
	case *Date:
		return true, e.tagged("date", fmt.Sprintf("%04d-%02d-%02d", value.Year, value.Month, value.Day))
	case *Tagged:
		return true, e.tagged(value.Tag, value.Content)
	case *time.Time:
		return true, e.tagged("datetime", momentContent(*value))
	case *time.Duration:
		const day = 24 * 3600 * 1000000
		micros := (value.Microseconds()%day + day) % day
		return true, e.tagged("timedelta", []int64{(value.Microseconds() - micros) / day, micros / 1000000, micros % 1000000})
	case *json.Number, json.Marshaler:
		text, err := json.Marshal(value)
		e.out = append(e.out, text...)
		return true, failedToConvert(err)
	case encoding.TextMarshaler:
		text, err := value.MarshalText()
		return true, cmp.Or(failedToConvert(err), e.text(string(text)))
	}
	return false, nil
}

func failedToConvert(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf(" cannot be converted: %w", err)
}

func (e *encoder) byKind(v reflect.Value) error {
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		return e.put("%t", v.Bool())
	case v.CanInt():
		return e.put("%d", v.Int())
	case v.CanUint():
		return e.put("%d", v.Uint())
	case v.CanFloat() && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
		return e.tagged("float", strings.ToLower(strings.TrimPrefix(fmt.Sprint(v.Float()), "+")))
	case v.CanFloat():
		text := strconv.FormatFloat(v.Float(), 'g', -1, v.Type().Bits())
		if !strings.ContainsAny(text, ".e") {
			text += ".0"
		}
		return e.put("%s", text)
	case kind == reflect.String:
		return e.text(v.String())
	case isBytes(v.Type()):
		return e.tagged("bytes", base64.StdEncoding.EncodeToString(v.Bytes()))
	case (kind == reflect.Slice || kind == reflect.Array) && e.isKey:
		return e.wrapped("tuple", func() error { return e.items(v) })
	case kind == reflect.Slice || kind == reflect.Array:
		return e.items(v)
	case isSet(v.Type()):
		members := make(Set, 0, v.Len())
		for _, pair := range sortedPairs(v) {
			members = append(members, pair.Key)
		}
		return e.set(reflect.ValueOf(members))
	case kind == reflect.Map:
		return e.dict(sortedPairs(v))
	case kind == reflect.Struct && (v.NumField() == 0 || len(fieldsOf(v.Type())) > 0):
		return e.dict(pairsOfFields(v))
	}
	return fmt.Errorf(" is of type %s, which cannot cross the sandbox; convert it to plain data first", v.Type())
}

// text takes UTF-8, in which surrogates are allowed.
func (e *encoder) text(text string) error {
	if utf8.ValidString(text) {
		quoted, err := json.Marshal(text)
		e.out = append(e.out, quoted...)
		return err
	}
	mended := []byte(text)
	for i := range len(mended) - 1 {
		if mended[i] == 0xed {
			mended[i] = 0xee // a surrogate becomes a character of the same length
		}
	}
	if !utf8.Valid(mended) {
		return errors.New(" is a string that is not UTF-8; send it as []byte")
	}
	return e.tagged("str", base64.StdEncoding.EncodeToString([]byte(text)))
}

func (e *encoder) items(v reflect.Value) error {
	e.put("[")
	for i := range v.Len() {
		if i > 0 {
			e.put(",")
		}
		if err := e.value(v.Index(i)); err != nil {
			return within(i, err)
		}
	}
	return e.put("]")
}

func (e *encoder) set(members reflect.Value) error {
	tag := "set"
	if e.isKey {
		tag = "frozenset"
	}
	return e.wrapped(tag, func() error { return e.key(func() error { return e.items(members) }) })
}

func (e *encoder) dict(dict Dict) error {
	if e.isKey {
		return errors.New(" is a dict, which cannot be a key or a set's member in Python")
	}
	needsTag := slices.ContainsFunc(dict, func(pair Pair) bool {
		key, ok := pair.Key.(string)
		return !ok || !utf8.ValidString(key) || (len(dict) == 1 && strings.HasPrefix(key, tagPrefix))
	})
	if needsTag {
		return e.wrapped("dict", func() error { return e.pairs(dict, "[[", ",", "],[", "]]") })
	}
	return e.pairs(dict, "{", ":", ",", "}")
}

func (e *encoder) pairs(dict Dict, start, middle, between, end string) error {
	e.put("%s", start)
	for i, pair := range dict {
		if i > 0 {
			e.put("%s", between)
		}
		if err := e.key(func() error { return e.value(reflect.ValueOf(pair.Key)) }); err != nil {
			return within("key", err)
		}
		e.put("%s", middle)
		if err := e.value(reflect.ValueOf(pair.Value)); err != nil {
			return within(pair.Key, err)
		}
	}
	return e.put("%s", end)
}

// sortedPairs gives a map an order that is the same each time.
func sortedPairs(v reflect.Value) Dict {
	dict := make(Dict, 0, v.Len())
	for each := v.MapRange(); each.Next(); {
		dict = append(dict, Pair{each.Key().Interface(), each.Value().Interface()})
	}
	slices.SortFunc(dict, func(left, right Pair) int {
		switch a, b := reflect.ValueOf(left.Key), reflect.ValueOf(right.Key); {
		case a.Kind() != b.Kind():
			return cmp.Compare(a.Kind(), b.Kind())
		case a.Kind() == reflect.String:
			return cmp.Compare(a.String(), b.String())
		case a.CanInt():
			return cmp.Compare(a.Int(), b.Int())
		case a.CanUint():
			return cmp.Compare(a.Uint(), b.Uint())
		case a.CanFloat():
			return cmp.Compare(a.Float(), b.Float())
		}
		return cmp.Compare(fmt.Sprint(left.Key), fmt.Sprint(right.Key))
	})
	return dict
}

func pairsOfFields(v reflect.Value) Dict {
	var dict Dict
	for _, f := range fieldsOf(v.Type()) {
		value, err := v.FieldByIndexErr(f.index) // it fails within an embedded pointer that is nil
		isEmpty := err == nil && (value.IsZero() || (value.Kind() == reflect.Slice || value.Kind() == reflect.Map) && value.Len() == 0)
		if err == nil && !(f.omitEmpty && isEmpty) {
			dict = append(dict, Pair{f.name, value.Interface()})
		}
	}
	return dict
}

// momentContent takes a location for one of the time zone database if its offset has ever changed.
func momentContent(moment time.Time) any {
	location := moment.Location()
	iso := moment.Format("2006-01-02T15:04:05.000000")
	if location == Naive {
		return iso
	}
	_, offset := moment.Zone()
	sign, size := "+", offset
	if offset < 0 {
		sign, size = "-", -offset
	}
	iso += fmt.Sprintf("%s%02d:%02d:%02d", sign, size/3600, size/60%60, size%60)
	if location == time.UTC || location == time.Local || location.String() == "" {
		return iso
	}
	change, next := moment.ZoneBounds()
	if change.IsZero() && next.IsZero() {
		return Dict{{"iso", iso}, {"name", location.String()}}
	}
	// Its fold is 1 if the clocks have just gone back, and have shown this time before.
	_, before := change.Add(-time.Second).Zone()
	if !change.IsZero() && moment.Sub(change) < time.Duration(before-offset)*time.Second {
		return Dict{{"iso", iso}, {"zone", location.String()}, {"fold", 1}}
	}
	return Dict{{"iso", iso}, {"zone", location.String()}}
}
