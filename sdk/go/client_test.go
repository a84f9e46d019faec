package isolet_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"isolet"
)

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func through(f transport) *http.Client { return &http.Client{Transport: f} }

func isAlive(pid any) bool {
	_, err := os.Stat(fmt.Sprintf("/proc/%v/exe", pid))
	return err == nil
}

// freeAddress has a port on which nothing listens.
func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

func codeOf(result *isolet.Result, err error) string {
	var refused *isolet.Error
	if errors.As(err, &refused) {
		return refused.Code
	}
	return fmt.Sprint(result, err)
}

func TestAPrivateServiceWantsItsTokenIsStartedAgainAndEndsAtClose(t *testing.T) {
	args, _ := withCommand(t)
	var host string
	client := open(t, isolet.Options{Args: args, HTTPClient: through(func(request *http.Request) (*http.Response, error) {
		host = request.Host
		return http.DefaultTransport.RoundTrip(request)
	})})
	first := valueOf(client.Run(ctx, "act()", nil))
	equal(t, codeOf(open(t, isolet.Options{URL: "http://" + host}).Run(ctx, "1", nil)), "unauthorized")
	must(0, must(os.FindProcess(int(first.(int64)))).Kill())
	until(func() bool { return failure(client.Run(ctx, "1", nil)) == nil })
	second := valueOf(client.Run(ctx, "act()", nil))
	client.Close()
	equal(t, []bool{first == second, isAlive(second)}, []bool{false, false})
	equal(t, failure(client.Run(ctx, "1", nil)), isolet.ErrClosed)
}

func TestItDoesNotOutliveItsParent(t *testing.T) {
	if tools := os.Getenv("PARENTS_TOOLS"); tools != "" {
		fmt.Println(valueOf(isolet.New(&isolet.Options{Args: []string{"--tools", tools}}).Run(ctx, "act()", nil)))
		time.Sleep(time.Minute)
	}
	args, _ := withCommand(t)
	parent := exec.Command(os.Args[0], "-test.run", t.Name())
	parent.Env = append(os.Environ(), "PARENTS_TOOLS="+args[1])
	printed := must(parent.StdoutPipe())
	must(0, parent.Start())
	var pid int
	must(fmt.Fscan(printed, &pid))
	equal(t, isAlive(pid), true)
	parent.Process.Kill()
	parent.Wait()
	until(func() bool { return !isAlive(pid) })
}

func TestAServiceThatCannotBeHadIsNamed(t *testing.T) {
	matches(t, failure(open(t, isolet.Options{Command: "/absent"}).Run(ctx, "1", nil)), `cannot start "/absent"`)
	matches(t, failure(open(t, isolet.Options{Args: []string{"--image", "absent"}}).Run(ctx, "1", nil)), "did not start: isolet: no image named")
	matches(t, failure(open(t, isolet.Options{URL: "localhost:8080"}).Run(ctx, "1", nil)), "must start with http")
	equal(t, codeOf(open(t, isolet.Options{URL: "http://" + freeAddress(), Retries: 1}).Run(ctx, "1", nil)), "unreachable")
}

func TestNothingRunsTwiceWhenEveryReplyIsLostOnce(t *testing.T) {
	args, acts := withCommand(t)
	var seen sync.Map
	losses := 0
	lossy := through(func(request *http.Request) (*http.Response, error) {
		response := must(http.DefaultTransport.RoundTrip(request))
		if _, isRepeat := seen.LoadOrStore(request.Header.Get("Idempotency-Key"), true); isRepeat {
			return response, nil
		}
		body := must(io.ReadAll(response.Body))
		if losses++; losses%2 == 0 {
			return &http.Response{StatusCode: 502, Body: io.NopCloser(strings.NewReader("<h1>Bad Gateway</h1>"))}, nil
		}
		if before, _, isStream := strings.Cut(string(body), "event: result"); isStream {
			response.Body = io.NopCloser(strings.NewReader(before))
			return response, nil
		}
		return nil, io.ErrUnexpectedEOF
	})
	var heard strings.Builder
	calls := 0
	f := isolet.Tool{Name: "f", Func: func() { calls++ }}
	session := must(open(t, isolet.Options{Args: args, HTTPClient: lossy}).Session(ctx, &isolet.SessionOptions{Tools: []isolet.Tool{f}}))
	valueOf(session.Run(ctx, "n = 0", nil))
	result := must(session.Run(ctx, "n += 1; print(1); act(); f(); print(2); act(); n", &isolet.RunOptions{Stdout: &heard}))
	equal(t, []any{result.Value, result.Stdout, heard.String(), calls, acts()}, []any{int64(1), "1\n2\n", "1\n2\n", 1, 2})
}

func TestARunThatARestartCutOffIsNotRunAgain(t *testing.T) {
	args, acts := withCommand(t)
	address := freeAddress()
	serve := func() (kill func()) {
		service := exec.Command(os.Getenv("ISOLET_COMMAND"), append([]string{"serve", "--listen", address}, args...)...)
		must(0, service.Start())
		return func() { service.Process.Kill(); service.Wait() }
	}
	kill, code := serve(), make(chan string)
	client := open(t, isolet.Options{URL: "http://" + address + "/", Retries: 20})
	go func() { code <- codeOf(client.Run(ctx, "import time\nact(); time.sleep(50)", nil)) }()
	until(func() bool { return acts() == 1 })
	kill()
	defer serve()()
	equal(t, []any{<-code, acts()}, []any{"outcome_unknown", 1})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	tenants := filepath.Join(t.TempDir(), "tenants")
	must(0, os.WriteFile(tenants, fmt.Appendf(nil, "[a]\nkey = sha256:%x\nquota-requests = 1\n", sha256.Sum256([]byte("key"))), 0o600))
	var refusedAt, askedAt time.Time
	client := open(t, isolet.Options{Args: []string{"--config", tenants}, HTTPClient: through(func(request *http.Request) (*http.Response, error) {
		request.Header.Set("Authorization", "Bearer key")
		askedAt = time.Now()
		response := must(http.DefaultTransport.RoundTrip(request))
		if response.StatusCode == http.StatusTooManyRequests {
			refusedAt = time.Now()
		}
		return response, nil
	})})
	for refusedAt.IsZero() {
		valueOf(client.Run(ctx, "1", nil))
	}
	equal(t, askedAt.Sub(refusedAt) >= time.Second, true)
}

func TestARefusalDoesNotHideWhatMayHaveRunAndALostTurnIsNotLeftWaiting(t *testing.T) {
	const real, lost = 0, 1
	var replies []int
	faulty := through(func(request *http.Request) (*http.Response, error) {
		reply := real
		if len(replies) > 0 {
			reply, replies = replies[0], replies[1:]
		}
		if reply > lost {
			return &http.Response{StatusCode: reply, Body: io.NopCloser(strings.NewReader(`{"error": {"code": "no"}}`))}, nil
		}
		response := must(http.DefaultTransport.RoundTrip(request))
		if reply == lost {
			return nil, errors.Join(io.ErrUnexpectedEOF, response.Body.Close())
		}
		return response, nil
	})
	session := must(open(t, isolet.Options{HTTPClient: faulty, Retries: 1}).Session(ctx, &isolet.SessionOptions{Tools: []isolet.Tool{one}}))
	valueOf(session.Run(ctx, "n = 0", nil))
	replies = []int{lost, 503}
	equal(t, codeOf(session.Run(ctx, "n += one()", nil)), "outcome_unknown")
	replies = []int{real, real, real, 500, 500}
	equal(t, codeOf(session.Run(ctx, "n += one()", nil)), "interrupted")
	equal(t, valueOf(session.Run(ctx, "n", nil)), int64(0))
}

func TestNoRequestIsWastedAndWhatCallsCostIsBounded(t *testing.T) {
	var prompts, conflicts, bytes atomic.Int64
	client := open(t, isolet.Options{HTTPClient: through(func(request *http.Request) (*http.Response, error) {
		response := must(http.DefaultTransport.RoundTrip(request))
		prompts.Add(int64(strings.Count(request.URL.Path, "prompt")))
		conflicts.Add(int64(strings.Count(response.Status, "409")))
		bytes.Add(response.ContentLength)
		return response, nil
	})})
	options := with(isolet.Tool{Name: "f", Params: []string{"x"}, Func: func(string) {}}, isolet.Tool{Name: "ask"})
	session := must(client.Session(ctx, nil))
	var all sync.WaitGroup
	for range 20 {
		all.Add(1)
		go func() {
			defer all.Done()
			valueOf(client.Run(ctx, "f('')", options))
			valueOf(session.Run(ctx, "sum(range(10**5))", nil))
			must(session.Files(ctx))
		}()
	}
	all.Wait()
	paused := must(client.Run(ctx, "open('big', 'w').write('x' * 10**6)\nfor _ in range(30): f('')\nask()", options))
	equal(t, []int64{prompts.Load(), conflicts.Load(), int64(len(paused.Files["big"])), bytes.Load() / 1e6}, []int64{1, 0, 1e6, 1})
	calls := must(client.Run(ctx, "for _ in range(80): f('x' * 60_000)", options)).Calls
	equal(t, []int{len(calls[68].Args), len(calls[69].Args)}, []int{1, 0})
}

func TestALostTurnIsWaitedForAndAnotherClientsIsLeftAlone(t *testing.T) {
	fault := ""
	client := open(t, isolet.Options{Retries: -1, HTTPClient: through(func(request *http.Request) (*http.Response, error) {
		if fault == "" {
			return http.DefaultTransport.RoundTrip(request)
		}
		if fault == "cut" {
			must(http.DefaultTransport.RoundTrip(request)).Body.Close()
		}
		return nil, io.ErrUnexpectedEOF
	})})
	session := must(client.Session(ctx, &isolet.SessionOptions{Tools: []isolet.Tool{{Name: "ask"}}}))
	lose := func(how string) {
		fault = how
		equal(t, codeOf(session.Run(ctx, "import time; print(); time.sleep(0.5); ask()", &isolet.RunOptions{Stdout: io.Discard})), "outcome_unknown")
		fault = ""
	}
	lose("cut")
	until(func() bool { return codeOf(session.Run(ctx, "1", nil)) != "conflict" })
	equal(t, valueOf(session.Run(ctx, "1", nil)), int64(1))
	lose("drop")
	others := must(must(client.Attach(ctx, session.ID, nil)).Run(ctx, "ask()", nil))
	equal(t, codeOf(session.Run(ctx, "1", nil)), "conflict")
	equal(t, valueOf(others.Resume(ctx, map[int]any{1: 2})), int64(2))
}

func TestACallThatStaysOpenIsSentOnceButIsWholeInAPauseAndAfterAnAttach(t *testing.T) {
	var bytes atomic.Int64
	client := open(t, isolet.Options{HTTPClient: through(func(request *http.Request) (*http.Response, error) {
		response := must(http.DefaultTransport.RoundTrip(request))
		bytes.Add(response.ContentLength)
		return response, nil
	})})
	session := must(client.Session(ctx, nil))
	var attached *isolet.Result
	f := func(i int) {
		if i == 29 {
			attached = must(client.Attach(ctx, session.ID, nil)).Paused()
		}
	}
	paused := must(session.Run(ctx,
		"import asyncio\nt = asyncio.ensure_future(ask('x' * 10**6))\nawait asyncio.sleep(0)\nfor i in range(30): await f(i)\nawait t",
		with(isolet.Tool{Name: "ask", Awaitable: true}, isolet.Tool{Name: "f", Awaitable: true, Params: []string{"i"}, Func: f})))
	text := strings.Repeat("x", 1e6)
	equal(t, []any{paused.Pending[0].Args[0] == text, attached.Pending[0].Args[0] == text, bytes.Load() / 1e6}, []any{true, true, int64(3)})
}

func TestAResumeThatIsCancelledDeletesWhatItImported(t *testing.T) {
	resuming, cancel := context.WithCancel(ctx)
	defer cancel()
	var deleted atomic.Int64
	client := open(t, isolet.Options{HTTPClient: through(func(request *http.Request) (*http.Response, error) {
		response, err := http.DefaultTransport.RoundTrip(request)
		if strings.HasSuffix(request.URL.Path, "/import") {
			cancel()
		} else if err == nil && response.StatusCode == http.StatusNoContent && strings.HasPrefix(request.URL.Path, "/v1/runs/") {
			deleted.Add(1)
		}
		return response, err
	})})
	saved := must(must(client.Run(ctx, "ask()", with(isolet.Tool{Name: "ask"}))).Dump(ctx))
	equal(t, []any{failure(client.Resume(resuming, saved, map[int]any{1: 0}, nil)), deleted.Load()}, []any{context.Canceled, int64(1)})
}

func TestALostTurnIsAbandonedEvenIfItsReplyWasGivenUpAndSoWasThatOfTheDeletion(t *testing.T) {
	losing := ""
	client := open(t, isolet.Options{Retries: 1, HTTPClient: through(func(request *http.Request) (*http.Response, error) {
		if strings.Contains(request.URL.Path, "/requests/") {
			return &http.Response{StatusCode: 409, Body: io.NopCloser(strings.NewReader(`{"error": {"code": "conflict"}}`))}, nil
		}
		response := must(http.DefaultTransport.RoundTrip(request))
		if request.Method != losing {
			return response, nil
		}
		if losing == http.MethodDelete {
			losing = ""
		}
		return nil, errors.Join(io.ErrUnexpectedEOF, response.Body.Close())
	})})
	session := must(client.Session(ctx, &isolet.SessionOptions{Tools: []isolet.Tool{{Name: "ask"}}}))
	losing = http.MethodPost
	equal(t, codeOf(session.Run(ctx, "ask()", nil)), "outcome_unknown")
	losing = http.MethodDelete
	equal(t, valueOf(session.Run(ctx, "1", nil)), int64(1))
}

func TestATurnThatEndsDuringAnAttachIsNotPaused(t *testing.T) {
	var paused *isolet.Result
	client := open(t, isolet.Options{HTTPClient: through(func(request *http.Request) (*http.Response, error) {
		if request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/runs/") {
			must(0, paused.Abandon(ctx))
		}
		return http.DefaultTransport.RoundTrip(request)
	})})
	session := must(client.Session(ctx, nil))
	paused = must(session.Run(ctx, "ask()", with(isolet.Tool{Name: "ask"})))
	equal(t, must(client.Attach(ctx, session.ID, nil)).Paused() == nil, true)
}
