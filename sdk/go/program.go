package isolet

// A program and its options, as the body of a request.

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// Limits may only be lower than the service's. Zero leaves one as it is.
type Limits struct {
	CPU, Wall time.Duration
	// These are bytes.
	Memory, Output, Message, Files, Journal int64
	Calls                                   int64
}

func (l Limits) body() map[string]any {
	body := map[string]any{}
	for name, limit := range map[string]time.Duration{"cpu": l.CPU, "wall": l.Wall} {
		if limit != 0 {
			body[name] = limit.Seconds()
		}
	}
	for name, limit := range map[string]int64{
		"memory": l.Memory, "output": l.Output, "message": l.Message, "files": l.Files, "journal": l.Journal, "calls": l.Calls,
	} {
		if limit != 0 {
			body[name] = limit
		}
	}
	return body
}

// RunOptions may be nil wherever it is taken.
type RunOptions struct {
	// Each of Inputs becomes a global.
	Inputs map[string]any
	Files  map[string][]byte
	Stdin  []byte
	Env    map[string]string
	Tools  []Tool
	Limits Limits
	// Image is the name of one that the service offers.
	Image string
	// Seed makes random numbers repeatable.
	Seed *uint64
	// Returns is what the value is to be: "value", "text", "brief", "display" or "nothing".
	Returns string
	// WideMaxsize has the program find 2**63 - 1 in sys.maxsize.
	WideMaxsize bool
	// Stdout and Stderr get the output while the program runs. An error of theirs cancels it.
	Stdout, Stderr io.Writer
}

// orZero stands in for options that are nil.
func orZero[Options any](options *Options) *Options {
	if options == nil {
		return new(Options)
	}
	return options
}

// orNull is for a field that the service takes as absent if it is null.
func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

func (o *RunOptions) body(source string, tools json.RawMessage) (map[string]any, error) {
	inputs, files := map[string]json.RawMessage{}, map[string]any{}
	for name, value := range o.Inputs {
		var err error
		if inputs[name], err = encode(value); err != nil {
			return nil, fmt.Errorf("isolet: the input %s%w", name, err)
		}
	}
	content := func(given []byte) any {
		return map[string]string{tagPrefix + "bytes": base64.StdEncoding.EncodeToString(given)}
	}
	for path, given := range o.Files {
		files[path] = content(given)
	}
	return map[string]any{
		"source": source, "inputs": inputs, "files": files, "stdin": content(o.Stdin), "env": o.Env, "tools": tools,
		"limits": o.Limits.body(), "image": orNull(o.Image), "seed": o.Seed, "returns": orNull(o.Returns), "wide_maxsize": o.WideMaxsize,
	}, nil
}
