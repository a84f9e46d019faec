package isolet

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync/atomic"
)

// Session keeps its variables and files from one turn to the next. Any goroutine may use it. What changes or copies it
// waits for the turn that is running, so that turn's tools may only read its files.
type Session struct {
	ID string

	client *Client
	tools  *toolbox
	paused atomic.Pointer[Result]
	// Each holds a token while a turn, or a request, is at work.
	turns, requests chan struct{}
	// A turn of ours that may have been left waiting. It goes with turns.
	stray stray

	lifetime context.Context
	end      context.CancelCauseFunc
}

// If the turn's first reply was lost, only that request's key is known.
type stray struct{ run, key string }

func newSession(client *Client, tools *toolbox, r *reply) (*Session, error) {
	s := &Session{ID: r.Session, client: client, tools: tools, turns: make(chan struct{}, 1), requests: make(chan struct{}, 1)}
	// As a child of the client's lifetime, a session that is never closed would never be freed.
	s.lifetime, s.end = context.WithCancelCause(context.Background())
	if len(r.Pending) == 0 {
		return s, nil
	}
	paused, err := new(tally).result(s.setting(), r)
	s.notePause(paused)
	return s, err
}

func (s *Session) setting() setting { return setting{client: s.client, session: s, tools: s.tools} }

func (s *Session) request(method, rest string) request {
	return request{method: method, path: "sessions/" + url.PathEscape(s.ID) + rest}
}

func holding[Value any](ctx context.Context, line chan struct{}, work func() (Value, error)) (none Value, err error) {
	select {
	case line <- struct{}{}:
		defer func() { <-line }()
		return work()
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// send keeps the service from refusing a second request, and having it wait a second.
func (s *Session) send(ctx context.Context, req request) ([]byte, error) {
	return holding(ctx, s.requests, func() ([]byte, error) { return s.client.send(ctx, req) })
}

// Under this key, a tool's context has another, which lasts while the session's turn waits for that tool.
type waitKey struct{ session *Session }

// inLine is for what changes or copies the session. Like the two methods after it, it takes nil for no session.
func inLine[Value any](ctx context.Context, s *Session, work func() (Value, error)) (Value, error) {
	if s == nil {
		return work()
	}
	var none Value
	if wait, _ := ctx.Value(waitKey{s}).(context.Context); wait != nil && wait.Err() == nil {
		return none, &Error{Code: "conflict", Message: "a tool cannot run, change or copy the session whose turn waits for it"}
	}
	return holding(ctx, s.turns, func() (Value, error) {
		if err := s.abandonStray(ctx); err != nil {
			return none, err
		}
		return work()
	})
}

func (s *Session) notePause(result *Result) {
	if s != nil && result != nil && len(result.Pending) > 0 {
		s.paused.Store(result)
	} else if s != nil {
		s.paused.Store(nil)
	}
}

func (s *Session) noteStray(turn stray) {
	if s != nil && (turn.run != "" || s.Paused() == nil) {
		s.stray = turn
	}
}

// runOf waits for the request to end. The session's own record could name another client's run, so it is the last resort.
func (s *Session) runOf(ctx context.Context, key string) (string, error) {
	lost, err := ask[struct{ Run string }](ctx, s, request{method: http.MethodGet, path: "requests/" + key}, nil)
	if isFinal(err, "conflict") {
		lost, err = ask[struct{ Run string }](ctx, s, s.request(http.MethodGet, ""), nil)
	} else if isFinal(err, "not_found", outcomeUnknown) {
		return "", nil
	}
	return orZero(lost).Run, err
}

func (s *Session) abandonStray(ctx context.Context) (err error) {
	run := s.stray.run
	if s.stray.key != "" {
		run, err = s.runOf(ctx, s.stray.key)
	}
	if run != "" {
		err = s.setting().abandon(ctx, run)
	}
	if err == nil {
		s.stray = stray{}
	}
	return err
}

// Paused is the result of its turn while that is paused, and otherwise nil. Resume or abandon it before the next turn.
func (s *Session) Paused() *Result { return s.paused.Load() }

// Run runs a turn. Its own Tools and Limits take the place of the session's, for this turn only.
func (s *Session) Run(ctx context.Context, source string, options *RunOptions) (*Result, error) {
	return inLine(ctx, s, func() (*Result, error) {
		if s.Paused() != nil {
			return nil, errors.New("isolet: the session's turn is paused; resume or abandon its Paused first")
		}
		return s.setting().start(ctx, s.request("", "/run").path, source, orZero(options))
	})
}

// Prompt is what to tell a model that writes its turns.
func (s *Session) Prompt(ctx context.Context) (string, error) {
	state, err := ask[reply](ctx, s, s.request(http.MethodGet, ""), nil)
	if err != nil {
		return "", err
	}
	described, err := s.client.describe(ctx, s.tools, &PromptOptions{Image: state.Image, Session: true})
	return orZero(described).Prompt, err
}

// Fork gives a copy that goes its own way, with the same tools.
func (s *Session) Fork(ctx context.Context) (*Session, error) {
	return inLine(ctx, s, func() (*Session, error) {
		forked, err := ask[reply](ctx, s, s.request(http.MethodPost, "/fork"), struct{}{})
		if err != nil {
			return nil, err
		}
		return newSession(s.client, s.tools, forked)
	})
}

// Dump saves it for Client.Load.
func (s *Session) Dump(ctx context.Context) ([]byte, error) {
	return inLine(ctx, s, func() ([]byte, error) { return s.send(ctx, s.request(http.MethodGet, "/export")) })
}

// Files gives the size of each file, by its path.
func (s *Session) Files(ctx context.Context) (map[string]int64, error) {
	listed, err := ask[struct{ Files map[string]int64 }](ctx, s, s.request(http.MethodGet, "/files"), nil)
	return orZero(listed).Files, err
}

// ReadFile gives one of its files.
func (s *Session) ReadFile(ctx context.Context, path string) ([]byte, error) {
	return s.send(ctx, s.request(http.MethodGet, "/files/"+url.PathEscape(path)))
}

// WriteFile makes or replaces a file, and the folders above it.
func (s *Session) WriteFile(ctx context.Context, path string, content []byte) error {
	return s.changeFile(ctx, http.MethodPut, path, content)
}

// DeleteFile deletes a file.
func (s *Session) DeleteFile(ctx context.Context, path string) error {
	return s.changeFile(ctx, http.MethodDelete, path, nil)
}

func (s *Session) changeFile(ctx context.Context, method, path string, content []byte) error {
	req := s.request(method, "/files/"+url.PathEscape(path))
	req.body = content
	_, err := inLine(ctx, s, func() ([]byte, error) { return s.send(ctx, req) })
	return err
}

// Close deletes it, and cancels a turn that is running.
func (s *Session) Close(ctx context.Context) error {
	s.end(ErrClosed)
	return remove(ctx, s.client, s.request("", "").path)
}
