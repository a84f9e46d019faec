package isolet

// Tools: how they are declared to the service, and how a program's call reaches a function.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// Tool is a function that a program may call.
type Tool struct {
	Name, Description string

	// Func may take a context.Context first, which is cancelled once the answer is no longer wanted. It may return a
	// value, an error, or both. Calls run side by side. If it is nil, or a nil function, a call pauses the run.
	Func any
	// Params names Func's parameters. Without it, Func takes none, or one struct whose fields are the parameters.
	Params []string

	// Early promises that it only reads, so that its calls may start before the program reaches them.
	Early bool
	// Awaitable has the program await it.
	Awaitable bool
	// Final makes its answer end the run, as the value.
	Final bool
}

var (
	contextType = reflect.TypeFor[context.Context]()
	errorType   = reflect.TypeFor[error]()
)

type declaration struct {
	Name         string          `json:"name"`
	Description  string          `json:"description,omitempty"`
	Early        bool            `json:"early"`
	Async        bool            `json:"async"`
	Final        bool            `json:"final"`
	InputSchema  json.RawMessage `json:"input_schema,omitempty"`
	OutputSchema json.RawMessage `json:"output_schema,omitempty"`
}

// A description is the reply of POST /v1/prompt.
type description struct {
	Prompt, Stubs string
	Tools         json.RawMessage
	Arguments     []struct{ Parameters []parameter }
}

type parameter struct{ Name, Key string }

type function struct {
	reflect.Value
	// A struct with a field for each parameter, and whether the function takes those fields one by one.
	input                 reflect.Type
	spreads, takesContext bool
	parameters            []parameter // in the order that the program gives them
}

type toolbox struct {
	given     []declaration
	declared  json.RawMessage // as a run or a session takes them
	functions map[string]*function
}

func newToolbox(tools []Tool) (*toolbox, error) {
	box := &toolbox{functions: map[string]*function{}}
	for _, tool := range tools {
		declared := declaration{Name: tool.Name, Description: tool.Description, Early: tool.Early, Async: tool.Awaitable, Final: tool.Final}
		if tool.Func != nil {
			f := &function{Value: reflect.ValueOf(tool.Func)}
			if err := f.inspect(tool.Params, &declared); err != nil {
				return nil, fmt.Errorf("isolet: the tool %q: %w", tool.Name, err)
			}
			box.functions[tool.Name] = f
		}
		box.given = append(box.given, declared)
	}
	return box, nil
}

func (f *function) inspect(names []string, declared *declaration) (err error) {
	if f.Kind() != reflect.Func || f.Type().IsVariadic() {
		return errors.New("its Func must be a function that is not variadic")
	}
	t := f.Type()
	var inputs []reflect.Type
	for i := range t.NumIn() {
		inputs = append(inputs, t.In(i))
	}
	if f.takesContext = len(inputs) > 0 && inputs[0] == contextType; f.takesContext {
		inputs = inputs[1:]
	}
	if f.input, f.spreads = inputStruct(inputs, names); f.input == nil {
		return fmt.Errorf("its Func has %d parameters, so Params must have as many different names; or take one struct, by value", len(inputs))
	}
	values := t.NumOut()
	if values > 0 && t.Out(values-1) == errorType {
		values--
	}
	switch values {
	case 0:
		declared.OutputSchema = json.RawMessage(`{"type":"null"}`)
	case 1:
		declared.OutputSchema, err = schemaOf(t.Out(0), false)
	default:
		return errors.New("its Func may return one value and an error, and no more")
	}
	if err == nil {
		declared.InputSchema, err = schemaOf(f.input, true)
	}
	return err
}

func inputStruct(inputs []reflect.Type, names []string) (input reflect.Type, spreads bool) {
	if len(names) == 0 && len(inputs) == 1 && inputs[0].Kind() == reflect.Struct && specialTypes[inputs[0]] == "" {
		return inputs[0], false
	}
	var fields []reflect.StructField
	for i, name := range names[:min(len(names), len(inputs))] {
		fields = append(fields, reflect.StructField{Name: fmt.Sprint("P", i), Type: inputs[i], Tag: reflect.StructTag(fmt.Sprintf("json:%q", name))})
	}
	if input = reflect.StructOf(fields); len(names) != len(inputs) || len(fieldsOf(input)) != len(inputs) {
		return nil, false
	}
	return input, true
}

// named gives a call's arguments by the names of the input's fields.
func (f *function) named(args []any, kwargs Dict) (Dict, error) {
	if len(args) > len(f.parameters) {
		return nil, fmt.Errorf("it takes at most %d positional arguments, not %d", len(f.parameters), len(args))
	}
	var given Dict
	for i, value := range args {
		given = append(given, Pair{f.parameters[i].Key, value})
	}
	for _, pair := range kwargs {
		name, _ := pair.Key.(string)
		place := slices.IndexFunc(f.parameters, func(p parameter) bool { return name == p.Name || name == p.Key })
		if place < 0 {
			return nil, fmt.Errorf("it has no argument '%.100s'", name)
		}
		if place < len(args) {
			return nil, fmt.Errorf("%s is given twice", name)
		}
		given = append(given, Pair{f.parameters[place].Key, pair.Value})
	}
	return given, nil
}

// bind gives a call's arguments as the function's own.
func (f *function) bind(args []any, kwargs Dict) ([]reflect.Value, error) {
	given, err := f.named(args, kwargs)
	if err != nil {
		return nil, err
	}
	input := reflect.New(f.input).Elem()
	if err := strictness(true).fields(input, given); err != nil {
		return nil, fmt.Errorf("arguments%w", err)
	}
	if !f.spreads {
		return []reflect.Value{input}, nil
	}
	values := make([]reflect.Value, input.NumField())
	for i := range values {
		values[i] = input.Field(i)
	}
	return values, nil
}

// errPauses is what a call gives when its tool has no function.
var errPauses = errors.New("the tool has no function")

// call checks the arguments even if the tool pauses. A program's arguments could make a function panic.
func (box *toolbox) call(ctx context.Context, call callReply) (answer json.RawMessage, err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			err = fmt.Errorf("%s() panicked: %v", call.Name, recovered)
		}
	}()
	args, kwargs, err := call.arguments()
	f := box.functions[call.Name]
	if err != nil || f == nil {
		return nil, cmp.Or(err, errPauses)
	}
	values, err := f.bind(args, kwargs)
	if err != nil {
		return nil, fmt.Errorf("%s(): %w", call.Name, err)
	}
	if f.IsNil() {
		return nil, errPauses
	}
	if f.takesContext {
		values = slices.Insert(values, 0, reflect.ValueOf(ctx))
	}
	var value any
	for i, result := range f.Call(values) {
		if f.Type().Out(i) != errorType {
			value = result.Interface()
		} else if !result.IsNil() {
			return nil, result.Interface().(error)
		}
	}
	return encodeAnswer(value)
}

func encodeAnswer(value any) (json.RawMessage, error) {
	answer, err := encode(value)
	if err != nil {
		return nil, fmt.Errorf("the answer%w", err)
	}
	return answer, nil
}
