package isolet_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"isolet"
)

var one = isolet.Tool{Name: "one", Func: func() int { return 1 }}

func sessionWith(tools ...isolet.Tool) *isolet.Session {
	return must(shared.Session(ctx, &isolet.SessionOptions{Tools: tools}))
}

func TestTheOptionsOfARun(t *testing.T) {
	source := "import os, random, sys\n[input(), os.environ['A'], open('d/f', 'rb').read(), sys.maxsize, random.random()]"
	options := &isolet.RunOptions{
		Stdin: []byte("in"), Env: map[string]string{"A": "b"}, Files: map[string][]byte{"d/f": {255}}, WideMaxsize: true, Seed: new(uint64),
	}
	value := valueOf(shared.Run(ctx, source, options)).([]any)
	equal(t, value[:4], []any{"in", "b", []byte{255}, int64(1<<63 - 1)})
	equal(t, valueOf(shared.Run(ctx, source, options)), value)
	equal(t, valueOf(shared.Run(ctx, "(1,)", &isolet.RunOptions{Returns: "text"})), "(1,)")
	equal(t, must(shared.Run(ctx, "while True: pass", &isolet.RunOptions{Limits: isolet.Limits{CPU: time.Millisecond}})).Error.Kind, "cpu")
	matches(t, failure(shared.Run(ctx, "1", &isolet.RunOptions{Limits: isolet.Limits{CPU: time.Hour}})), "limits.cpu must be at most")
}

func TestTurnsWaitForOneAnotherAndACopyGoesItsOwnWay(t *testing.T) {
	session := sessionWith(one)
	valueOf(session.Run(ctx, "n = 0", nil))
	var turns sync.WaitGroup
	for range 20 {
		turns.Add(1)
		go func() { defer turns.Done(); valueOf(session.Run(ctx, "n += one()", nil)) }()
	}
	turns.Wait()
	fork := must(session.Fork(ctx))
	equal(t, valueOf(fork.Run(ctx, "n += two(); n", with(isolet.Tool{Name: "two", Func: func() int { return 2 }}))), int64(22))
	loaded := must(open(t, isolet.Options{}).Load(ctx, must(session.Dump(ctx)), &isolet.LoadOptions{Tools: []isolet.Tool{one}}))
	for _, same := range []*isolet.Session{loaded, must(shared.Attach(ctx, session.ID, []isolet.Tool{one}))} {
		equal(t, valueOf(same.Run(ctx, "n + one()", nil)), int64(21))
	}
	equal(t, strings.Contains(must(session.Prompt(ctx)), "Variables and files last"), true)
	must(0, errors.Join(fork.Close(ctx), fork.Close(ctx)))
	_, err := shared.Attach(ctx, fork.ID, nil)
	equal(t, codeOf(nil, err), "not_found")
}

func TestFiles(t *testing.T) {
	const path = "my notes/é?#%.txt"
	session := sessionWith()
	peek := isolet.Tool{Name: "peek", Func: func(ctx context.Context) ([]byte, error) { return session.ReadFile(ctx, path) }}
	must(0, errors.Join(session.WriteFile(ctx, path, []byte("tea")), session.WriteFile(ctx, "empty", nil)))
	equal(t, must(session.Files(ctx)), map[string]int64{"empty": 0, path: 3})
	equal(t, valueOf(session.Run(ctx, "peek().decode()", with(peek))), "tea")
	must(0, session.DeleteFile(ctx, path))
	matches(t, session.DeleteFile(ctx, path), "no .*file")
}

func TestAToolThatWouldWaitForItsOwnTurnIsRefused(t *testing.T) {
	session, other := sessionWith(), sessionWith()
	acting := func(act func(context.Context) error) *isolet.RunOptions {
		return with(isolet.Tool{Name: "act", Func: act})
	}
	write := func(ctx context.Context) error { return session.WriteFile(ctx, "a", []byte("tea")) }
	for _, act := range []func(context.Context) error{
		write,
		func(ctx context.Context) error { return must(other.Run(ctx, "act()", acting(write))).Error },
		func(ctx context.Context) error { return failure(session.Run(ctx, "1", nil)) },
		func(ctx context.Context) error { _, err := session.Fork(ctx); return err },
	} {
		matches(t, must(session.Run(ctx, "act()", acting(act))).Error, "the session whose turn waits for it")
	}
	var later context.Context
	valueOf(session.Run(ctx, "act()", acting(func(ctx context.Context) error {
		later = context.WithoutCancel(ctx)
		return other.WriteFile(ctx, "a", nil)
	})))
	must(0, write(later))
	equal(t, must(session.Files(ctx)), map[string]int64{"a": 3})
}

func TestAToolWhoseTurnWasCancelledMayChangeTheSession(t *testing.T) {
	session, written := sessionWith(), make(chan error)
	turn, cancel := context.WithCancel(ctx)
	defer cancel()
	act := func(ctx context.Context) {
		cancel()
		written <- session.WriteFile(context.WithoutCancel(ctx), "a", nil)
	}
	equal(t, failure(session.Run(turn, "act()", with(isolet.Tool{Name: "act", Func: act}))), context.Canceled)
	equal(t, <-written, nil)
}

func TestAPausedTurnIsInEachCopy(t *testing.T) {
	session := sessionWith(isolet.Tool{Name: "ask"})
	valueOf(session.Run(ctx, "x = 0", nil))
	equal(t, must(session.Run(ctx, "x = 1; x += ask(); x", nil)) == session.Paused(), true)
	matches(t, failure(session.Run(ctx, "x", nil)), "resume or abandon")
	equal(t, must(shared.Attach(ctx, session.ID, nil)).Paused().Pending, session.Paused().Pending)
	for _, same := range []*isolet.Session{must(session.Fork(ctx)), must(shared.Load(ctx, must(session.Dump(ctx)), nil))} {
		equal(t, valueOf(same.Paused().Resume(ctx, map[int]any{1: 2})), int64(3))
		equal(t, same.Paused() == nil, true)
	}
	must(0, session.Paused().Abandon(ctx))
	equal(t, valueOf(session.Run(ctx, "x", nil)), int64(0))
}

func TestOutputComesWhileTheProgramRuns(t *testing.T) {
	var stdout, stderr strings.Builder
	options := with(isolet.Tool{Name: "heard", Func: stdout.String})
	options.Stdout, options.Stderr = &stdout, &stderr
	result := must(shared.Run(ctx, "import sys\nprint('é'); sys.stderr.write(heard())", options))
	equal(t, []string{result.Stdout, result.Stderr, stdout.String(), stderr.String()}, strings.SplitAfter(strings.Repeat("é\n", 4), "\n")[:4])
}

func TestCancellingRollsTheTurnBackWhateverItIsDoing(t *testing.T) {
	session := sessionWith()
	valueOf(session.Run(ctx, "import time\nx = 0", nil))
	for _, source := range []string{"print(1)\nwhile True: pass", "print(1); time.sleep(50)", "hang()"} {
		turn, cancel := context.WithCancel(ctx)
		options := with(isolet.Tool{Name: "hang", Func: func() { cancel(); select {} }})
		options.Stdout = writer(func(string) error { cancel(); return nil })
		equal(t, failure(session.Run(turn, "x = 1\n"+source, options)), context.Canceled)
		equal(t, valueOf(session.Run(ctx, "x", nil)), int64(0))
	}
	full := writer(func(string) error { return errors.New("disk full") })
	matches(t, failure(session.Run(ctx, "x = 1; print(); time.sleep(50)", &isolet.RunOptions{Stdout: full})), "disk full")
	equal(t, valueOf(session.Run(ctx, "x", nil)), int64(0))
}

func TestWheneverItIsCancelledATurnIsKeptJustIfItGivesAResult(t *testing.T) {
	session, kept := sessionWith(one), int64(0)
	valueOf(session.Run(ctx, "n = 0", nil))
	for round := range 200 {
		turn, cancel := context.WithTimeout(ctx, time.Duration(round)*30*time.Microsecond)
		if failure(session.Run(turn, "n += one(); one()", nil)) == nil {
			kept++
		}
		cancel()
	}
	equal(t, valueOf(session.Run(ctx, "n", nil)), kept)
}

func TestAnOldResultOrAnotherClientLeavesAWaitingTurnAlone(t *testing.T) {
	session := sessionWith(isolet.Tool{Name: "ask"})
	other := must(shared.Attach(ctx, session.ID, nil))
	old := must(session.Run(ctx, "ask()", nil))
	valueOf(old.Resume(ctx, map[int]any{1: 0}))
	paused := must(session.Run(ctx, "ask()", nil))
	must(0, old.Abandon(ctx))
	equal(t, codeOf(other.Run(ctx, "1", nil)), "conflict")
	must(other.Dump(ctx))
	equal(t, valueOf(session.Paused().Resume(ctx, map[int]any{paused.Pending[0].ID: 5})), int64(5))
}

func TestClosingCancelsARunThatIsInATool(t *testing.T) {
	client := open(t, isolet.Options{})
	session := must(client.Session(ctx, nil))
	closing := func(owner func() error) *isolet.RunOptions {
		return with(isolet.Tool{Name: "hang", Func: func() { owner(); select {} }})
	}
	equal(t, failure(session.Run(ctx, "hang()", closing(func() error { return session.Close(ctx) }))), isolet.ErrClosed)
	equal(t, failure(client.Run(ctx, "hang()", closing(client.Close))), isolet.ErrClosed)
}
