package isolet

// What a run gives. A run that calls tools takes several requests, whose replies add up to one result.

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Result is how a run ended, or where it paused.
type Result struct {
	OK bool
	// Value is the program's last expression. Decode gives it in a type of your own.
	Value any
	// ValueIsRepr says that Value is a text that stands for it.
	ValueIsRepr    bool
	Stdout, Stderr string
	// Truncated says that some output or a display was dropped.
	Truncated bool
	// Error is nil if the program succeeded or has paused.
	Error    *RunError
	ExitCode int
	// Files are those that were made or changed.
	Files   map[string][]byte
	Deleted []string
	// Displays each hold one thing in several forms, by media type. Their HTML and SVG can hold scripts.
	Displays []map[string]any
	// RolledBack says that this turn left its session as it was.
	RolledBack bool
	Calls      []Call
	// Pending are the calls that the run has paused for.
	Pending []Call
	Stats   Stats
	// Warning tells what went otherwise when saved state was replayed under another image.
	Warning string

	setting
	run    string
	parsed any
}

// RunError is a program's failure.
type RunError struct {
	// Kind is "exception", "cpu", "wall", "memory", "cancelled" or "crash".
	Kind, Type, Message, Traceback string
}

func (e *RunError) Error() string { return e.Type + ": " + e.Message }

// Call is one call of a tool.
type Call struct {
	ID   int
	Name string
	// In Result.Calls, Args and Kwargs are nil past 64 KiB for the call, or 4 MiB for the run.
	Args   []any
	Kwargs map[string]any
	// Input has all the arguments by name, for a pending call of a tool whose Func has a type.
	Input map[string]any
	// State is "open", "answered", "failed" or "cancelled".
	State         string
	Early, Wasted bool
	// Start and End are seconds since the run began.
	Start, End float64
}

// Stats has times in seconds, and memory in bytes.
type Stats struct {
	CPU, Wall    float64
	Memory       int64
	Calls        int
	EarlyStarted int `json:"early_started"`
	EarlyClaimed int `json:"early_claimed"`
	EarlyWasted  int `json:"early_wasted"`
}

type callReply struct {
	Call
	Args, Kwargs json.RawMessage
}

func (c callReply) arguments() ([]any, Dict, error) {
	args, argsErr := parse(c.Args)
	kwargs, kwargsErr := parse(c.Kwargs)
	list, _ := args.([]any)
	dict, _ := kwargs.(Dict)
	return list, dict, cmp.Or(argsErr, kwargsErr)
}

// decoded sets Input if it is given the function.
func (c callReply) decoded(f *function) Call {
	c.State = cmp.Or(c.State, "open")
	args, kwargs, _ := c.arguments() // such a call has failed in the program
	if args == nil {
		return c.Call
	}
	c.Call.Args = plain(args).([]any)
	c.Call.Kwargs, _ = plain(kwargs).(map[string]any)
	if f != nil {
		named, _ := f.named(args, kwargs)
		c.Input, _ = plain(named).(map[string]any)
	}
	return c.Call
}

type reply struct {
	Session, Run, Image     string
	OK, Truncated, Abridged bool
	Value                   json.RawMessage
	ValueIsRepr             bool `json:"value_is_repr"`
	Stdout, Stderr, Warning string
	Error                   *RunError
	ExitCode                int `json:"exit_code"`
	Files                   map[string]json.RawMessage
	Deleted                 []string
	Displays                []json.RawMessage
	RolledBack              bool `json:"rolled_back"`
	Calls, Pending          []callReply
	Stats                   Stats
}

// A tally holds the parts that a later reply does not repeat.
type tally struct {
	stdout, stderr strings.Builder
	truncated      bool
	warning        string
	displays       []json.RawMessage
	calls          map[int]callReply
	arguments      int         // their bytes so far
	pending        []callReply // in the order of their IDs
}

const argumentsKept = 4 << 20

// seen is the ID of the last pending call.
func (t *tally) seen() int { return t.pending[len(t.pending)-1].ID }

// add gives the reply's pending calls the arguments that only an earlier one had.
func (t *tally) add(r *reply) {
	for i, call := range r.Pending {
		if place, isKnown := slices.BinarySearchFunc(t.pending, call.ID, func(c callReply, id int) int { return c.ID - id }); isKnown {
			r.Pending[i] = t.pending[place]
		}
	}
	t.pending = r.Pending
	t.stdout.WriteString(r.Stdout)
	t.stderr.WriteString(r.Stderr)
	t.truncated = t.truncated || r.Truncated
	t.warning = cmp.Or(t.warning, r.Warning)
	t.displays = append(t.displays, r.Displays...)
	if t.calls == nil {
		t.calls = map[int]callReply{}
	}
	for _, call := range r.Calls {
		if earlier, isKnown := t.calls[call.ID]; isKnown {
			call.Args, call.Kwargs = earlier.Args, earlier.Kwargs
		} else if t.arguments = min(t.arguments+len(call.Args)+len(call.Kwargs), argumentsKept); t.arguments == argumentsKept {
			call.Args, call.Kwargs = nil, nil
		}
		t.calls[call.ID] = call
	}
}

func (t *tally) result(s setting, last *reply) (*Result, error) {
	value, err := parse(last.Value)
	r := &Result{
		OK: last.OK, Value: plain(value), ValueIsRepr: last.ValueIsRepr, Error: last.Error, ExitCode: last.ExitCode,
		Stdout: t.stdout.String(), Stderr: t.stderr.String(), Truncated: t.truncated, Warning: t.warning,
		Files: map[string][]byte{}, Deleted: last.Deleted, RolledBack: last.RolledBack, Stats: last.Stats,
		setting: s, run: last.Run, parsed: value,
	}
	for path, text := range last.Files {
		content, _ := parse(text) // the service wrote it, as a string or as bytes
		if text, ok := content.(string); ok {
			content = []byte(text)
		}
		r.Files[path], _ = content.([]byte)
	}
	for _, text := range t.displays {
		bundle, bundleErr := parse(text)
		display, _ := plain(bundle).(map[string]any)
		r.Displays, err = append(r.Displays, display), cmp.Or(err, bundleErr)
	}
	for _, call := range t.calls {
		r.Calls = append(r.Calls, call.decoded(nil))
	}
	slices.SortFunc(r.Calls, func(a, b Call) int { return a.ID - b.ID })
	for _, call := range last.Pending {
		r.Pending = append(r.Pending, call.decoded(s.tools.functions[call.Name]))
	}
	if err != nil {
		return nil, fmt.Errorf("isolet: the program gave a value that is not well formed: %w", err)
	}
	return r, nil
}

// Decode stores the value in the variable that target points to. If the program failed, it returns that error.
func (r *Result) Decode(target any) error {
	pointer := reflect.ValueOf(target)
	switch {
	case r.Error != nil:
		return r.Error
	case !r.OK:
		return errors.New("isolet: the run has paused, and has no value yet")
	case pointer.Kind() != reflect.Pointer || pointer.IsNil():
		return errors.New("isolet: Decode needs a pointer")
	}
	if err := strictness(false).assign(pointer.Elem(), r.parsed); err != nil {
		return fmt.Errorf("isolet: the value%w", err)
	}
	return nil
}

const longestPart = 20000

func shorten(text string) string {
	characters := []rune(text)
	left := len(characters) - longestPart
	if left <= 0 {
		return string(characters)
	}
	return fmt.Sprintf("%s\n[... %d characters left out ...]\n%s", string(characters[:longestPart/2]), left, string(characters[longestPart/2+left:]))
}

func lines(parts ...string) string {
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	for i := range len(parts) - 1 {
		parts[i] = strings.TrimSuffix(parts[i], "\n")
	}
	return strings.Join(parts, "\n")
}

func (r *Result) ending() string {
	switch text, isText := r.Value.(string); {
	case len(r.Pending) > 0:
		return fmt.Sprintf("The program called %s, which cannot be answered here.", r.Pending[0].Name)
	case r.Error != nil && r.RolledBack:
		return lines(cmp.Or(r.Error.Traceback, r.Error.Error()),
			"Variables and files are back as they were before this code ran, but its tool calls were made.")
	case r.Error != nil:
		return cmp.Or(r.Error.Traceback, r.Error.Error())
	case isText || r.Value == nil:
		return text
	}
	text, _ := encode(r.parsed)
	return string(text)
}

// Report is what to tell a model: what the program printed and displayed, then its value or its error, cut to length.
func (r *Result) Report() string {
	printed := []string{r.Stdout, r.Stderr}
	for _, display := range r.Displays {
		text, _ := display["text/plain"].(string)
		printed = append(printed, text)
	}
	if r.Truncated {
		printed = append(printed, "[Output past the limit was dropped.]")
	}
	return cmp.Or(lines(shorten(lines(printed...)), shorten(r.ending())), "The program finished with no output and no value.")
}
