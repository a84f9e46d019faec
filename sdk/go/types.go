package isolet

// What Go's types are in Python. Structs follow their json tags.

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

var (
	bigIntType        = reflect.TypeFor[big.Int]()
	dictType          = reflect.TypeFor[Dict]()
	memberType        = reflect.TypeFor[struct{}]()
	jsonMarshalerType = reflect.TypeFor[json.Marshaler]()
	textMarshalerType = reflect.TypeFor[encoding.TextMarshaler]()
)

// The types that cross as something other than their kind suggests, with Python's names for them.
var specialTypes = map[reflect.Type]string{
	bigIntType:                       "int",
	dictType:                         "dict",
	reflect.TypeFor[Set]():           "set",
	reflect.TypeFor[Decimal]():       "Decimal",
	reflect.TypeFor[Date]():          "date",
	reflect.TypeFor[time.Time]():     "datetime",
	reflect.TypeFor[time.Duration](): "timedelta",
	reflect.TypeFor[Tagged]():        "Any",
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

func isSet(t reflect.Type) bool { return t.Kind() == reflect.Map && t.Elem() == memberType }

// A *big.Int is how Go holds a large integer, and so does not stand for one that may be None.
func isNullable(t reflect.Type) bool { return t.Kind() == reflect.Pointer && t.Elem() != bigIntType }

type field struct {
	name, description string
	index             []int
	typ               reflect.Type
	omitEmpty         bool
}

func (f field) isRequired() bool { return !f.omitEmpty && !isNullable(f.typ) }

var fieldCache sync.Map

// fieldsOf lists the fields that cross. Those of an embedded struct without a tag count as the outer one's.
func fieldsOf(t reflect.Type) []field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]field)
	}
	var fields []field
	var closed [][]int // the indexes of fields whose own fields are not promoted
	for _, each := range reflect.VisibleFields(t) {
		tag := each.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		isWithin := func(outer []int) bool { return slices.Equal(outer, each.Index[:min(len(outer), len(each.Index))]) }
		inner := each.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		isPromoting := each.Anonymous && tag == "" && inner.Kind() == reflect.Struct && specialTypes[inner] == ""
		if isPromoting || slices.ContainsFunc(closed, isWithin) {
			continue
		}
		closed = append(closed, each.Index)
		if name == "" {
			name = each.Name
		}
		isTaken := slices.ContainsFunc(fields, func(other field) bool { return other.name == name })
		if each.IsExported() && tag != "-" && !isTaken {
			omitEmpty := strings.Contains(options, "omitempty") || strings.Contains(options, "omitzero")
			fields = append(fields, field{name, each.Tag.Get("description"), each.Index, each.Type, omitEmpty})
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

// A schemaWriter writes JSON Schema as Dicts, since the order of properties is the order of parameters.
type schemaWriter struct {
	isInput     bool
	names       map[reflect.Type]string
	definitions Dict
	err         error
}

func schemaOf(t reflect.Type, isInput bool) (json.RawMessage, error) {
	w := schemaWriter{isInput: isInput, names: map[reflect.Type]string{}}
	schema := w.of(t)
	if w.err != nil {
		return nil, w.err
	}
	return encode(append(schema, Pair{"$defs", w.definitions}))
}

// of refers to a named type, which may hold itself.
func (w *schemaWriter) of(t reflect.Type) Dict {
	if t.PkgPath() == "" {
		return w.spell(t)
	}
	if _, known := w.names[t]; !known {
		title, _, _ := strings.Cut(t.Name(), "[")
		w.names[t] = fmt.Sprint(title, len(w.names))
		schema := append(w.spell(t), Pair{"title", title})
		w.definitions = append(w.definitions, Pair{w.names[t], schema})
	}
	return Dict{{"$ref", "#/$defs/" + w.names[t]}}
}

func (w *schemaWriter) spell(t reflect.Type) Dict {
	zero := reflect.Zero(t)
	switch kind := t.Kind(); {
	case isNullable(t):
		return Dict{{"anyOf", []Dict{w.of(t.Elem()), {{"type", "null"}}}}}
	case t == bigIntType || kind == reflect.Pointer:
		return Dict{{"type", "integer"}}
	case specialTypes[t] != "":
		return Dict{{"x-python", specialTypes[t]}}
	case kind == reflect.Interface || reflect.PointerTo(t).Implements(jsonMarshalerType):
		return Dict{}
	case kind == reflect.String || reflect.PointerTo(t).Implements(textMarshalerType):
		return Dict{{"type", "string"}}
	case kind == reflect.Bool:
		return Dict{{"type", "boolean"}}
	case zero.CanInt() || zero.CanUint():
		return Dict{{"type", "integer"}}
	case zero.CanFloat():
		return Dict{{"type", "number"}}
	case isBytes(t):
		return Dict{{"x-python", "bytes"}}
	case kind == reflect.Slice || kind == reflect.Array:
		return Dict{{"type", "array"}, {"items", w.of(t.Elem())}}
	case isSet(t):
		return Dict{{"x-python", "set"}, {"items", w.of(t.Key())}}
	case kind == reflect.Map:
		return Dict{{"x-python", "dict"}, {"propertyNames", w.of(t.Key())}, {"additionalProperties", w.of(t.Elem())}}
	case kind == reflect.Struct:
		return w.record(t)
	}
	w.err = fmt.Errorf("the type %s cannot cross the sandbox", t)
	return Dict{}
}

func (w *schemaWriter) record(t reflect.Type) Dict {
	properties, required := Dict{}, []string{}
	for _, f := range fieldsOf(t) {
		properties = append(properties, Pair{f.name, append(w.of(f.typ), Pair{"description", f.description})})
		if f.isRequired() || (!w.isInput && !f.omitEmpty) {
			required = append(required, f.name)
		}
	}
	return Dict{{"type", "object"}, {"properties", properties}, {"required", required}, {"additionalProperties", false}}
}
