package isolet

import (
	"context"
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
	// Whoever has put a token in line may use isUnsure, which says that a turn failed and may still be waiting.
	line     chan struct{}
	isUnsure bool
}

func newSession(client *Client, tools *toolbox, r *reply) (*Session, error) {
	s := &Session{ID: r.Session, client: client, tools: tools, line: make(chan struct{}, 1)}
	if len(r.Pending) == 0 {
		return s, nil
	}
	paused, err := new(tally).result(setting{client: client, session: s, tools: tools}, r)
	s.paused.Store(paused)
	return s, err
}

func (s *Session) request(method, rest string) request {
	return request{method: method, path: "sessions/" + url.PathEscape(s.ID) + rest}
}

func inLine[Value any](ctx context.Context, s *Session, work func() (Value, error)) (none Value, err error) {
	select {
	case s.line <- struct{}{}:
		defer func() { <-s.line }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	if s.isUnsure {
		if err := s.settle(ctx); err != nil {
			return none, err
		}
	}
	return work()
}

func (s *Session) settle(ctx context.Context) error {
	state, err := ask[reply](ctx, s.client, s.request(http.MethodGet, ""), nil)
	if err == nil && state.Run == "" {
		s.paused.Store(nil)
	} else if err == nil && s.Paused() == nil {
		err = s.client.delete(ctx, "runs/"+state.Run)
	}
	s.isUnsure = err != nil
	return err
}

// turn is the way of all that starts, resumes or abandons a turn. For a nil session it only does the work.
func (s *Session) turn(ctx context.Context, work func() (*Result, error)) (*Result, error) {
	if s == nil {
		return work()
	}
	return inLine(ctx, s, func() (*Result, error) {
		result, err := work()
		if s.isUnsure = err != nil; result != nil && len(result.Pending) > 0 {
			s.paused.Store(result)
		} else if err == nil {
			s.paused.Store(nil)
		}
		return result, err
	})
}

// Paused is the result of its turn while that is paused, and otherwise nil. Resume or abandon it before the next turn.
func (s *Session) Paused() *Result { return s.paused.Load() }

// Run runs a turn. Its own Tools and Limits hold for this turn only.
func (s *Session) Run(ctx context.Context, source string, options *RunOptions) (*Result, error) {
	return s.turn(ctx, func() (*Result, error) {
		return setting{client: s.client, session: s, tools: s.tools}.start(ctx, s.request("", "/run").path, source, orZero(options))
	})
}

// Prompt is what to tell a model that writes its turns.
func (s *Session) Prompt(ctx context.Context) (string, error) {
	state, err := ask[reply](ctx, s.client, s.request(http.MethodGet, ""), nil)
	if err != nil {
		return "", err
	}
	described, err := s.client.describe(ctx, s.tools, &PromptOptions{Image: state.Image, Session: true})
	return orZero(described).Prompt, err
}

// Fork gives a copy that goes its own way, with the same tools.
func (s *Session) Fork(ctx context.Context) (*Session, error) {
	return inLine(ctx, s, func() (*Session, error) {
		return s.client.open(ctx, s.request(http.MethodPost, "/fork"), struct{}{}, s.tools)
	})
}

// Dump saves it for Client.Load.
func (s *Session) Dump(ctx context.Context) ([]byte, error) {
	return inLine(ctx, s, func() ([]byte, error) { return s.client.send(ctx, s.request(http.MethodGet, "/export")) })
}

// Files gives the size of each file, by its path.
func (s *Session) Files(ctx context.Context) (map[string]int64, error) {
	listed, err := ask[struct{ Files map[string]int64 }](ctx, s.client, s.request(http.MethodGet, "/files"), nil)
	return orZero(listed).Files, err
}

// ReadFile gives one of its files.
func (s *Session) ReadFile(ctx context.Context, path string) ([]byte, error) {
	return s.client.send(ctx, s.request(http.MethodGet, "/files/"+url.PathEscape(path)))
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
	_, err := inLine(ctx, s, func() ([]byte, error) { return s.client.send(ctx, req) })
	return err
}

// Close deletes it, and cancels a turn that is running.
func (s *Session) Close(ctx context.Context) error {
	return s.client.delete(ctx, s.request("", "").path)
}
