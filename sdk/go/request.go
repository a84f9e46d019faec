package isolet

// Requests to the service: their retries, their streams of output, and cancelling them.

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	mathrand "math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// Error says that a request gave no result. A program's own failure is a Result, and never this.
type Error struct {
	// Code is the service's, or one of those in the manual.
	Code    string
	Message string
	// Status is that of HTTP, or 0 if no reply came.
	Status int
	// RetryAfter is 0 unless the service said when to try again.
	RetryAfter time.Duration

	cause error
}

func (e *Error) Error() string { return "isolet: " + e.Message }

// Unwrap gives the error that led to it, if there was one.
func (e *Error) Unwrap() error { return e.cause }

func (e *Error) as(code, preface string) *Error {
	return &Error{Code: code, Message: preface + e.Message, Status: e.Status, RetryAfter: e.RetryAfter, cause: e}
}

// isFinal tells whether the service refused with one of these codes, and did not say to try again.
func isFinal(err error, codes ...string) bool {
	var refused *Error
	return errors.As(err, &refused) && refused.Status/100 == 4 && refused.RetryAfter == 0 && slices.Contains(codes, refused.Code)
}

const (
	// Waiting longer is for the caller to decide.
	longestWait = time.Minute
	// The time that the service gets to confirm a cancellation.
	grace          = 2 * time.Second
	outcomeUnknown = "outcome_unknown"
	unreachable    = "unreachable"
)

type address struct{ url, token string }

type request struct {
	method, path string
	body         []byte
	// If it is set, the output is asked for as events. A stream is "stdout" or "stderr".
	onOutput func(stream, text string)
	// The result is to leave out what a client that goes on answering does not need.
	isMinimal bool
	// Giving up would lose a run, so it waits out any 429.
	isPatient bool
	// If it is set, it gets the key when the request fails after a try that may have taken effect.
	onUnknown func(key string)
}

func randomText() string {
	var secret [16]byte
	if _, err := rand.Read(secret[:]); err != nil {
		panic(err)
	}
	return hex.EncodeToString(secret[:])
}

func sleep(ctx context.Context, duration time.Duration) bool {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// refusal reads a body that may be a proxy's page.
func refusal(body []byte, status int, retryAfter string) *Error {
	var reply struct {
		Error struct{ Code, Message string }
	}
	json.Unmarshal(body, &reply)
	refused := &Error{Code: reply.Error.Code, Message: reply.Error.Message, Status: status}
	if refused.Code == "" {
		refused.Code, refused.Message = "bad_reply", fmt.Sprintf("the reply is not the service's, and has the status %d", status)
		if status >= 500 {
			refused.Code = outcomeUnknown
		}
	}
	if seconds, err := strconv.ParseUint(retryAfter, 10, 32); err == nil {
		refused.RetryAfter = max(time.Duration(seconds)*time.Second, time.Millisecond)
	} else if moment, err := http.ParseTime(retryAfter); err == nil {
		refused.RetryAfter = max(time.Until(moment), time.Millisecond)
	}
	return refused
}

// An exchange is one request, over all its tries. Each carries the same key, so the service runs nothing twice.
type exchange struct {
	request
	address
	http *http.Client
	key  string
	// When the first try began that may have arrived.
	sentAt time.Time
	// How much of each stream the caller has had.
	heard map[string]int
}

// prepare hides the body's type, so that net/http cannot repeat the request unknown to us.
func (x *exchange) prepare(line context.Context, method, path string, body []byte) (*http.Request, error) {
	req, err := http.NewRequestWithContext(line, method, strings.TrimRight(x.url, "/")+"/v1/"+path, nil)
	if err != nil {
		return nil, err
	}
	if len(body) > 0 {
		req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	if x.token != "" {
		req.Header.Set("Authorization", "Bearer "+x.token)
	}
	return req, nil
}

func (x *exchange) hear(stream, text string, place int) {
	if fresh := text[min(max(x.heard[stream]-place, 0), len(text)):]; fresh != "" {
		x.heard[stream] += len(fresh)
		x.onOutput(stream, fresh)
	}
}

// readEvents gives the data of the last event. An error there has no headers, so they follow from its code.
func (x *exchange) readEvents(response *http.Response) ([]byte, error) {
	lines, places, event := bufio.NewReader(response.Body), map[string]int{}, ""
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return nil, err
		}
		if name, ok := bytes.CutPrefix(line, []byte("event: ")); ok {
			event = string(bytes.TrimSpace(name))
		}
		data, ok := bytes.CutPrefix(line, []byte("data: "))
		if !ok {
			continue
		}
		var output struct{ Stream, Text, Stdout, Stderr string }
		switch err := json.Unmarshal(data, &output); {
		case err != nil:
			return nil, err
		case event == "output":
			x.hear(output.Stream, output.Text, places[output.Stream])
			places[output.Stream] += len(output.Text)
		case event == "error":
			refused := refusal(data, response.StatusCode, "")
			if refused.Code == "unavailable" || refused.Code == outcomeUnknown {
				refused.RetryAfter = time.Second
			}
			return nil, refused
		case event == "result":
			if len(places) == 0 { // a repeated reply has no events of output
				x.hear("stdout", output.Stdout, 0)
				x.hear("stderr", output.Stderr, 0)
			}
			_, _ = io.Copy(io.Discard, lines) // so that the connection is used again
			return data, nil
		}
	}
}

func (x *exchange) read(req *http.Request) ([]byte, error) {
	response, err := x.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if x.onOutput != nil && strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		return x.readEvents(response)
	}
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= 300 {
		return nil, refusal(body, response.StatusCode, response.Header.Get("Retry-After"))
	}
	return body, err
}

func (x *exchange) tryOnce(line context.Context) ([]byte, *Error) {
	began := time.Now()
	var isConnecting, wasConnected atomic.Bool
	line = httptrace.WithClientTrace(line, &httptrace.ClientTrace{
		GetConn: func(string) { isConnecting.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { wasConnected.Store(true) },
	})
	req, err := x.prepare(line, x.method, x.path, x.body)
	if err != nil {
		return nil, &Error{Code: "bad_request", Message: err.Error(), Status: http.StatusBadRequest, cause: err}
	}
	req.Header.Set("Idempotency-Key", x.key)
	if !x.sentAt.IsZero() {
		req.Header.Set("Idempotency-Age", fmt.Sprint(int(math.Ceil(began.Sub(x.sentAt).Seconds()))))
	}
	if x.onOutput != nil {
		req.Header.Set("Accept", "text/event-stream")
	}
	if x.isMinimal {
		req.Header.Set("Prefer", "return=minimal")
	}
	body, err := x.read(req)
	var failure *Error
	switch {
	case err == nil:
		return body, nil
	case errors.As(err, &failure):
	case x.sentAt.IsZero() && (x.method == http.MethodGet || isConnecting.Load() && !wasConnected.Load()):
		failure = &Error{Code: unreachable, Message: "no reply: " + err.Error(), cause: err}
	default:
		failure = &Error{Code: outcomeUnknown, Message: "no reply, and the request may have run: " + err.Error(), cause: err}
	}
	if failure.Code == outcomeUnknown && x.method != http.MethodGet && x.sentAt.IsZero() {
		x.sentAt = began
	}
	return nil, failure
}

// cancel names the request by its key, since hanging up would leave it at work. It may overtake the request.
func (x *exchange) cancel(line context.Context) {
	line, stop := context.WithTimeout(line, grace)
	defer stop()
	for pause, goesOn := 10*time.Millisecond, x.method != http.MethodGet; goesOn; goesOn = sleep(line, pause) {
		pause *= 2
		if req, err := x.prepare(line, http.MethodDelete, "requests/"+x.key, nil); err == nil {
			if response, err := x.http.Do(req); err == nil {
				response.Body.Close()
			}
		}
	}
}

// finish goes on after a cancellation only to learn what became of a try that may have arrived.
func (x *exchange) finish(ctx context.Context, retries int) ([]byte, error) {
	line, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer context.AfterFunc(ctx, func() { x.cancel(line); hangUp() })()
	for failures := 0; ; {
		body, failure := x.tryOnce(line)
		if failure == nil {
			return body, nil
		}
		mayPass := failure.RetryAfter > 0 || slices.Contains([]int{0, 408, 429, 502, 503, 504}, failure.Status)
		wait := cmp.Or(failure.RetryAfter, time.Duration(min(0.1*math.Exp2(float64(failures)), 5)*(1+mathrand.Float64()/2)*1e9))
		isAtWork := failure.Status == http.StatusConflict // and its limits will end it
		if !isAtWork && !(x.isPatient && failure.Status == http.StatusTooManyRequests) {
			failures++
		}
		patience := line
		if x.sentAt.IsZero() {
			patience = ctx
		}
		if !mayPass || wait > longestWait || failures > retries || !sleep(patience, wait) {
			return nil, cmp.Or(ctx.Err(), x.giveUp(failure))
		}
	}
}

// giveUp does not let a later refusal hide that an earlier try may have run.
func (x *exchange) giveUp(last *Error) error {
	if x.sentAt.IsZero() {
		return last
	}
	if x.onUnknown != nil {
		x.onUnknown(x.key)
	}
	if last.Code == outcomeUnknown || last.Status == http.StatusConflict {
		return last
	}
	return last.as(outcomeUnknown, "the request may have run, since a reply was lost; and then: ")
}
