// Package isolet runs untrusted Python in a fresh isolate of `isolet serve`, with your functions as its tools.
//
//	client := isolet.New(nil)
//	defer client.Close()
//	result, err := client.Run(ctx, "6 * 7", nil)
package isolet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
)

// Options say which service a Client uses.
type Options struct {
	// URL is the service's address. Without it, a private service is started when one is first needed.
	URL, Token string
	// Retries is how many times a request is repeated after a failure that may pass. 0 means 5, and -1 never.
	Retries int
	// HTTPClient stands in for the SDK's own, as to add headers.
	HTTPClient *http.Client

	// Command is the program for a private service. The default is $ISOLET_COMMAND, or else "isolet".
	Command string
	// Args are more options for a private service, such as "--image", "science".
	Args []string
}

// Client may be used by any number of goroutines.
type Client struct {
	options Options
	http    *http.Client

	lifetime context.Context
	end      context.CancelCauseFunc

	lock  sync.Mutex
	child *child
	// By the tools' declarations. The operator's tools and grants may change, so no prompt comes from here.
	descriptions map[string]*describing
}

// ErrClosed is what a Client gives after Close, and what a run gives if a Close cancels it.
var ErrClosed = errors.New("isolet: it has been closed")

// New makes no request, and starts nothing. Its options may be nil.
func New(options *Options) *Client {
	own := &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 256, IdleConnTimeout: longestWait},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	options = orZero(options)
	c := &Client{options: *options, http: cmp.Or(options.HTTPClient, own), descriptions: map[string]*describing{}}
	c.lifetime, c.end = context.WithCancelCause(context.Background())
	return c
}

// Close cancels its runs, and stops a private service. That also happens when this process ends.
func (c *Client) Close() error {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.end(ErrClosed); c.child != nil {
		c.child.stop()
	}
	if c.options.HTTPClient == nil {
		c.http.CloseIdleConnections()
	}
	return nil
}

// service starts a private one, also in place of one that has died. It is nil for a client with a URL.
func (c *Client) service() (_ *child, err error) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.options.URL == "" && c.lifetime.Err() != nil {
		return nil, ErrClosed
	}
	if c.options.URL == "" && c.options.Token != "" {
		return nil, errors.New("isolet: there is a Token, but no URL")
	}
	if c.options.URL == "" && (c.child == nil || c.child.hasEnded()) {
		c.child, err = startChild(c.options.Command, c.options.Args)
	}
	return c.child, err
}

func (c *Client) address(ctx context.Context) (address, error) {
	private, err := c.service()
	given := address{c.options.URL, c.options.Token}
	switch {
	case err != nil:
		return given, err
	case private != nil:
		select {
		case <-private.ready:
			return private.address, private.err
		case <-ctx.Done():
			return given, ctx.Err()
		}
	case !strings.HasPrefix(given.url, "http://") && !strings.HasPrefix(given.url, "https://"):
		return given, errors.New("isolet: URL must start with http:// or https://")
	case strings.ContainsFunc(given.token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return given, errors.New("isolet: Token must be visible ASCII, with no space or line end")
	}
	return given, nil
}

type sender interface {
	send(ctx context.Context, req request) ([]byte, error)
}

// send still deletes after Close.
func (c *Client) send(ctx context.Context, req request) ([]byte, error) {
	if c.lifetime.Err() != nil && req.method != http.MethodDelete {
		return nil, ErrClosed
	}
	req.isPatient = req.isPatient || c.options.URL == ""
	at, err := c.address(ctx)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	x := exchange{request: req, address: at, http: c.http, key: randomText(), heard: map[string]int{}}
	return x.finish(ctx, cmp.Or(c.options.Retries, 5))
}

// ask sends body as JSON, unless it is nil, and reads the reply as JSON.
func ask[Reply any](ctx context.Context, c sender, req request, body any) (_ *Reply, err error) {
	if body != nil {
		if req.body, err = json.Marshal(body); err != nil {
			return nil, fmt.Errorf("isolet: %w", err)
		}
	}
	text, err := c.send(ctx, req)
	if err != nil {
		return nil, err
	}
	var given Reply
	if err := json.Unmarshal(text, &given); err != nil {
		return nil, &Error{Code: "bad_reply", Message: "the reply is not the service's", Status: http.StatusOK, cause: err}
	}
	return &given, nil
}

// remove counts what is gone already as deleted, as all is that a private service had.
func remove(ctx context.Context, c sender, path string) error {
	_, err := c.send(ctx, request{method: http.MethodDelete, path: path})
	// If a try whose reply was lost has done it, the refusal is the cause.
	if isFinal(err, "not_found") || isFinal(errors.Unwrap(err), "not_found") || err == ErrClosed {
		return nil
	}
	return err
}

// start runs a program, with the tools of the options in place of the setting's if there are any.
func (s setting) start(ctx context.Context, path, source string, options *RunOptions) (*Result, error) {
	own, err := s.client.toolbox(ctx, options.Tools)
	if err != nil {
		return nil, err
	}
	if s.tools == nil || len(options.Tools) > 0 {
		s.tools = own
	}
	s.stdout, s.stderr = options.Stdout, options.Stderr
	body, err := options.body(source, own.declared)
	if err != nil {
		return nil, err
	}
	return s.drive(ctx, path, body)
}

// Run runs a program in a fresh isolate. A program that fails gives a Result too, and no error.
func (c *Client) Run(ctx context.Context, source string, options *RunOptions) (*Result, error) {
	return setting{client: c}.start(ctx, "run", source, orZero(options))
}

// SessionOptions may be nil.
type SessionOptions struct {
	Tools  []Tool
	Limits Limits
	Env    map[string]string
	Image  string
}

// Session makes a new one.
func (c *Client) Session(ctx context.Context, options *SessionOptions) (*Session, error) {
	options = orZero(options)
	box, err := c.toolbox(ctx, options.Tools)
	if err != nil {
		return nil, err
	}
	body := map[string]any{"tools": box.declared, "limits": options.Limits.body(), "env": options.Env, "image": orNull(options.Image)}
	made, err := ask[reply](ctx, c, request{method: http.MethodPost, path: "sessions"}, body)
	if err != nil {
		return nil, err
	}
	return newSession(c, box, made)
}

// Attach gives the session that the service has under this ID.
func (c *Client) Attach(ctx context.Context, id string, tools []Tool) (*Session, error) {
	box, err := c.toolbox(ctx, tools)
	if err != nil {
		return nil, err
	}
	state, err := ask[reply](ctx, c, request{method: http.MethodGet, path: "sessions/" + url.PathEscape(id)}, nil)
	if err == nil && state.Run != "" {
		state, err = c.waiting(ctx, state.Run)
	}
	if err != nil {
		return nil, err
	}
	state.Session = id
	return newSession(c, box, state)
}

// waiting gives the run's whole result, or an empty one if another client has ended it meanwhile.
// The service may have given the latest one up.
func (c *Client) waiting(ctx context.Context, run string) (*reply, error) {
	latest, err := ask[reply](ctx, c, request{method: http.MethodGet, path: "runs/" + run}, nil)
	if isFinal(err, "conflict") || err == nil && latest.Abridged {
		latest, err = ask[reply](ctx, c, request{method: http.MethodPost, path: "runs/" + run + "/answers", isMinimal: true}, answersBody(nil, 0))
	}
	if isFinal(err, "conflict", "not_found") {
		return &reply{}, nil
	}
	return latest, err
}

// LoadOptions may be nil.
type LoadOptions struct {
	// Tools has the functions for the tools that the saved state declares. One that is left out pauses the run.
	Tools []Tool
	// AllowDivergence goes on with a Warning if the state comes out otherwise under the service's image.
	AllowDivergence bool
	// Stdout and Stderr are for Resume, as in RunOptions.
	Stdout, Stderr io.Writer
}

func (c *Client) load(ctx context.Context, path string, saved []byte, options *LoadOptions) (*toolbox, *reply, error) {
	var body map[string]json.RawMessage
	if err := json.Unmarshal(saved, &body); err != nil || body == nil {
		return nil, nil, errors.New("isolet: this is not what Dump gives")
	}
	body["allow_divergence"], _ = json.Marshal(options.AllowDivergence)
	box, err := c.toolbox(ctx, options.Tools)
	if err != nil {
		return nil, nil, err
	}
	loaded, err := ask[reply](ctx, c, request{method: http.MethodPost, path: path}, body)
	return box, loaded, err
}

// Load gives a copy of the session that Session.Dump saved.
func (c *Client) Load(ctx context.Context, saved []byte, options *LoadOptions) (*Session, error) {
	box, loaded, err := c.load(ctx, "sessions/import", saved, orZero(options))
	if err != nil {
		return nil, err
	}
	return newSession(c, box, loaded)
}

// Resume goes on with a copy of the run that Result.Dump saved.
func (c *Client) Resume(ctx context.Context, saved []byte, answers map[int]any, options *LoadOptions) (*Result, error) {
	options = orZero(options)
	box, loaded, err := c.load(ctx, "runs/import", saved, options)
	if err != nil {
		return nil, err
	}
	paused, err := new(tally).result(setting{client: c, tools: box, stdout: options.Stdout, stderr: options.Stderr}, loaded)
	if err != nil {
		return nil, err
	}
	result, err := paused.Resume(ctx, answers)
	if err != nil {
		ctx, stop := forCleaningUp(ctx)
		defer stop()
		paused.Abandon(ctx)
		return nil, err
	}
	result.Warning = cmp.Or(loaded.Warning, result.Warning)
	return result, nil
}
