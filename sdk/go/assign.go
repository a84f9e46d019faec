package isolet

// Putting what parse gave into a variable of any type. As in encode.go, a message starts with the way to the value.

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
)

// With strictness, a dict must have the required fields of its struct, and no other key. Without it, case is ignored.
type strictness bool

func pythonType(value any) string {
	switch value := value.(type) {
	case nil:
		return "None"
	case int64, *big.Int:
		return "int"
	case float64:
		return "float"
	case string:
		return "str"
	case []byte:
		return "bytes"
	case []any:
		return "list"
	case bool:
		return "bool"
	case Tagged:
		return fmt.Sprintf("%.40s", value.Tag)
	}
	return specialTypes[reflect.TypeOf(value)]
}

func mismatch(wanted string, value any) error {
	return fmt.Errorf(" must be %s, not %s", wanted, pythonType(value))
}

func (strict strictness) assign(to reflect.Value, value any) error {
	t := to.Type()
	switch kind := to.Kind(); {
	case value == nil && (kind == reflect.Interface || isNullable(t) || kind == reflect.Pointer && !bool(strict)):
		to.SetZero()
		return nil
	case kind == reflect.Pointer:
		to.Set(reflect.New(t.Elem()))
		return strict.assign(to.Elem(), value)
	case t == bigIntType:
		return assignInteger(to, value)
	case t == dictType && reflect.TypeOf(value) == dictType:
		to.Set(reflect.ValueOf(plainPairs(value.(Dict))))
		return nil
	case t == reflect.TypeOf(value) && specialTypes[t] != "" || kind == reflect.Interface && t.NumMethod() == 0:
		to.Set(reflect.ValueOf(plain(value)))
		return nil
	case specialTypes[t] != "":
		return mismatch(specialTypes[t], value)
	}
	switch target := to.Addr().Interface().(type) {
	case json.Unmarshaler:
		text, err := encode(value)
		if err == nil {
			err = target.UnmarshalJSON(text)
		}
		return failedToConvert(err)
	case encoding.TextUnmarshaler:
		if text, ok := value.(string); ok {
			return failedToConvert(target.UnmarshalText([]byte(text)))
		}
		return mismatch("str", value)
	}
	return strict.byKind(to, value)
}

func (strict strictness) byKind(to reflect.Value, value any) error {
	dict, isDict := value.(Dict)
	items, isList := value.([]any)
	if members, ok := value.(Set); ok {
		items, isList = members, true
	}
	switch kind := to.Kind(); {
	case kind == reflect.Bool:
		return assignAs[bool](to, value)
	case kind == reflect.String:
		return assignAs[string](to, value)
	case isBytes(to.Type()):
		return assignAs[[]byte](to, value)
	case to.CanInt() || to.CanUint():
		return assignInteger(to, value)
	case to.CanFloat():
		return assignFloat(to, value)
	case (kind == reflect.Slice || kind == reflect.Array) && isList:
		return strict.items(to, items)
	case kind == reflect.Slice || kind == reflect.Array:
		return mismatch("list", value)
	case isSet(to.Type()) && isList:
		for _, item := range items {
			dict = append(dict, Pair{item, Dict{}})
		}
		return strict.pairs(to, dict)
	case isSet(to.Type()):
		return mismatch("set", value)
	case kind == reflect.Map && isDict:
		return strict.pairs(to, dict)
	case kind == reflect.Struct && isDict:
		return strict.fields(to, dict)
	case kind == reflect.Map || kind == reflect.Struct:
		return mismatch("dict", value)
	}
	return mismatch(to.Type().String(), value)
}

func assignAs[Wanted any](to reflect.Value, value any) error {
	given, ok := value.(Wanted)
	if !ok {
		return mismatch(pythonType(given), value)
	}
	to.Set(reflect.ValueOf(given).Convert(to.Type()))
	return nil
}

func assignInteger(to reflect.Value, value any) error {
	number, ok := value.(*big.Int)
	if small, isSmall := value.(int64); isSmall {
		number, ok = big.NewInt(small), true
	}
	switch {
	case !ok:
		return mismatch("int", value)
	case to.Type() == bigIntType:
		to.Addr().Interface().(*big.Int).Set(number)
	case to.CanInt() && number.IsInt64() && !to.OverflowInt(number.Int64()):
		to.SetInt(number.Int64())
	case to.CanUint() && number.IsUint64() && !to.OverflowUint(number.Uint64()):
		to.SetUint(number.Uint64())
	default:
		return fmt.Errorf(" is outside the range of %s", to.Kind())
	}
	return nil
}

func assignFloat(to reflect.Value, value any) error {
	switch number := value.(type) {
	case float64:
		if to.OverflowFloat(number) {
			return fmt.Errorf(" is outside the range of %s", to.Kind())
		}
		to.SetFloat(number)
	case int64:
		to.SetFloat(float64(number))
	case *big.Int:
		nearest, _ := number.Float64()
		return assignFloat(to, nearest)
	default:
		return mismatch("float", value)
	}
	return nil
}

func (strict strictness) items(to reflect.Value, items []any) error {
	if to.Kind() == reflect.Slice {
		to.Set(reflect.MakeSlice(to.Type(), len(items), len(items)))
	}
	if to.Len() != len(items) {
		return fmt.Errorf(" must have %d items, not %d", to.Len(), len(items))
	}
	for i, item := range items {
		if err := strict.assign(to.Index(i), item); err != nil {
			return within(i, err)
		}
	}
	return nil
}

func (strict strictness) pairs(to reflect.Value, dict Dict) error {
	to.Set(reflect.MakeMapWithSize(to.Type(), len(dict)))
	for _, pair := range dict {
		key, value := reflect.New(to.Type().Key()).Elem(), reflect.New(to.Type().Elem()).Elem()
		if err := strict.assign(key, pair.Key); err != nil {
			return fmt.Errorf(" has a key that%w", err)
		}
		if !key.Comparable() {
			return errors.New(" has a key that a Go map cannot hold")
		}
		if err := strict.assign(value, pair.Value); err != nil {
			return within(pair.Key, err)
		}
		to.SetMapIndex(key, value)
	}
	return nil
}

func (strict strictness) fields(to reflect.Value, dict Dict) error {
	fields := fieldsOf(to.Type())
	isGiven := make([]bool, len(fields))
	for _, pair := range dict {
		place := slices.IndexFunc(fields, func(f field) bool { return pair.Key == f.name })
		if name, ok := pair.Key.(string); ok && place < 0 && !bool(strict) {
			place = slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(name, f.name) })
		}
		if place >= 0 {
			isGiven[place] = true
			if err := strict.field(to, fields[place].index, pair.Value); err != nil {
				return within(pair.Key, err)
			}
		} else if strict {
			return within(pair.Key, errors.New(" is not a key that it may have"))
		}
	}
	for place, f := range fields {
		if bool(strict) && !isGiven[place] && f.isRequired() {
			return within(f.name, errors.New(" is missing"))
		}
	}
	return nil
}

// field makes any embedded struct that is on the way.
func (strict strictness) field(to reflect.Value, index []int, value any) error {
	for _, place := range index {
		if to.Kind() == reflect.Pointer && to.IsNil() && !to.CanSet() {
			return errors.New(" is within a pointer that is not exported")
		} else if to.Kind() == reflect.Pointer && to.IsNil() {
			to.Set(reflect.New(to.Type().Elem()))
		}
		to = reflect.Indirect(to).Field(place)
	}
	return strict.assign(to, value)
}
