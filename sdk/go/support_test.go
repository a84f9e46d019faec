package isolet_test

import (
	"context"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"testing"
	"time"

	"isolet"
)

var (
	ctx    = context.Background()
	shared = isolet.New(nil)
)

func open(t *testing.T, options isolet.Options) *isolet.Client {
	client := isolet.New(&options)
	t.Cleanup(func() { client.Close() })
	return client
}

func must[Value any](value Value, err error) Value {
	if err != nil {
		panic(err)
	}
	return value
}

func valueOf(result *isolet.Result, err error) (value any) {
	if err := must(result, err).Decode(&value); err != nil {
		panic(err)
	}
	return value
}

// failure is the error of a request, or else that of its program.
func failure(result *isolet.Result, err error) error {
	if err != nil {
		return err
	}
	return result.Decode(new(any))
}

func equal(t *testing.T, got, wanted any) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Errorf("got %#v, wanted %#v", got, wanted)
	}
}

func matches(t *testing.T, err error, pattern string) {
	t.Helper()
	if err == nil || !regexp.MustCompile(pattern).MatchString(err.Error()) {
		t.Errorf("got the error %v, wanted %q", err, pattern)
	}
}

func until(condition func() bool) {
	for !condition() {
		time.Sleep(10 * time.Millisecond)
	}
}

func with(tools ...isolet.Tool) *isolet.RunOptions { return &isolet.RunOptions{Tools: tools} }

type writer func(text string) error

func (w writer) Write(text []byte) (int, error) { return len(text), w(string(text)) }

// withCommand gives every run the command `act`, which answers with the service's pid, and counts its calls.
func withCommand(t *testing.T) (args []string, acts func() int) {
	folder := t.TempDir()
	tools := `[{"name": "act", "command": ["sh", "-c", "echo >>acts; echo $PPID"]}]`
	must(0, os.WriteFile(filepath.Join(folder, "tools.json"), []byte(tools), 0o600))
	return []string{"--tools", filepath.Join(folder, "tools.json")}, func() int {
		lines, _ := os.ReadFile(filepath.Join(folder, "acts"))
		return len(lines)
	}
}
