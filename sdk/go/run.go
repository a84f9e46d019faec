package isolet

// Takes a run from its first request to its end or its pause, calling its tools on the way.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// A setting is all that a run needs to go on.
type setting struct {
	client         *Client
	session        *Session // or nil
	tools          *toolbox
	stdout, stderr io.Writer // or nil
}

func (s setting) sender() sender {
	if s.session != nil {
		return s.session
	}
	return s.client
}

// A driver goes through the requests of one call of Run or Resume.
type driver struct {
	setting
	cancel   context.CancelFunc
	writeErr error
	sum      tally
	waiting  string // the run, once a reply has told that it waits
}

func (d *driver) write(stream, text string) {
	writer := d.stdout
	if stream == "stderr" {
		writer = d.stderr
	}
	if writer != nil && d.writeErr == nil {
		if _, d.writeErr = io.WriteString(writer, text); d.writeErr != nil {
			d.cancel()
		}
	}
}

func (d *driver) post(ctx context.Context, req request, body any) (*reply, error) {
	if req.method, req.isMinimal = http.MethodPost, true; d.stdout != nil || d.stderr != nil {
		req.onOutput = d.write
	}
	latest, err := ask[reply](ctx, d.sender(), req, body)
	if err != nil {
		return nil, err
	}
	d.sum.add(latest)
	if d.waiting = ""; len(latest.Pending) > 0 {
		d.waiting = latest.Run
	}
	return latest, nil
}

// answer fails the calls if their answers are more than the service takes. No answers fetch what was abridged.
func (d *driver) answer(ctx context.Context, batch []answer) (*reply, error) {
	req := request{path: "runs/" + d.waiting + "/answers", isPatient: true}
	next, err := d.post(ctx, req, answersBody(batch, d.sum.seen()))
	if refused := (*Error)(nil); !errors.As(err, &refused) || refused.Status != http.StatusRequestEntityTooLarge {
		return next, err
	}
	for i := range batch {
		batch[i] = answerOf(batch[i].ID, nil, err)
	}
	return d.post(ctx, req, answersBody(batch, d.sum.seen()))
}

func (d *driver) toEnd(ctx context.Context, first request, body any) (*Result, error) {
	c := calls{tools: d.tools, session: d.session, begun: map[int]context.CancelFunc{}, ended: make(chan answer, mostInFlight), paused: map[int]bool{}}
	latest, err := d.post(ctx, first, body)
	for err == nil && d.waiting != "" {
		var batch []answer
		if batch, err = c.advance(ctx, latest.Pending); err != nil || len(batch) == 0 && !latest.Abridged {
			break
		}
		latest, err = d.answer(ctx, batch)
	}
	if err != nil {
		return nil, err
	}
	result, err := d.sum.result(d.setting, latest)
	d.session.notePause(result)
	if d.writeErr != nil || latest.Error != nil && latest.Error.Kind == "cancelled" {
		err = cmp.Or(ctx.Err(), err)
	}
	return result, err
}

// forCleaningUp gives a context that lasts a short while, even if this one has ended.
func forCleaningUp(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), grace)
}

// drive abandons a run that it leaves waiting, since the caller has no hold of that.
func (s setting) drive(caller context.Context, path string, body any) (*Result, error) {
	ctx, cancel := context.WithCancel(caller)
	defer cancel()
	lifetime := s.client.lifetime
	if s.session != nil {
		lifetime = s.session.lifetime
	}
	defer context.AfterFunc(s.client.lifetime, cancel)()
	defer context.AfterFunc(lifetime, cancel)()
	d := driver{setting: s, cancel: cancel}
	result, err := d.toEnd(ctx, request{path: path, onUnknown: func(key string) { s.session.noteStray(stray{key: key}) }}, body)
	if err == nil {
		return result, nil
	}
	if cancel(); d.waiting != "" {
		ctx, stop := forCleaningUp(ctx)
		defer stop()
		if s.abandon(ctx, d.waiting) != nil {
			s.session.noteStray(stray{run: d.waiting})
		}
		if refused := (*Error)(nil); errors.As(err, &refused) && refused.Code != outcomeUnknown {
			err = refused.as("interrupted", "the run was given up after it had called tools: ")
		}
	}
	return nil, cmp.Or(d.writeErr, context.Cause(s.client.lifetime), context.Cause(lifetime), err)
}

func (s setting) abandon(ctx context.Context, run string) error {
	err := remove(ctx, s.sender(), "runs/"+run)
	if err == nil && s.session != nil && orZero(s.session.Paused()).run == run {
		s.session.paused.Store(nil)
	}
	return err
}

var errNotPaused = errors.New("isolet: the run is not paused")

// Resume answers some of the pending calls, by their IDs, and goes on. The program gets an error as a ToolError.
func (r *Result) Resume(ctx context.Context, answers map[int]any) (*Result, error) {
	if len(r.Pending) == 0 {
		return nil, errNotPaused
	}
	var given []answer
	for _, call := range r.Pending {
		value, isGiven := answers[call.ID]
		if failure, ok := value.(error); ok {
			given = append(given, answerOf(call.ID, nil, failure))
		} else if text, err := encodeAnswer(value); err != nil {
			return nil, fmt.Errorf("isolet: %w", err)
		} else if isGiven {
			given = append(given, answerOf(call.ID, text, nil))
		}
	}
	if len(given) < max(len(answers), 1) {
		return nil, errors.New("isolet: there is no answer, or one with an ID that no pending call has")
	}
	return inLine(ctx, r.session, func() (*Result, error) { return r.drive(ctx, "runs/"+r.run+"/answers", answersBody(given, 0)) })
}

// Dump saves a paused run for Client.Resume. It goes on waiting here too, until you abandon it.
func (r *Result) Dump(ctx context.Context) ([]byte, error) {
	if len(r.Pending) == 0 {
		return nil, errNotPaused
	}
	return r.sender().send(ctx, request{method: http.MethodGet, path: "runs/" + r.run + "/export"})
}

// Abandon gives up a paused run, and does nothing to any other. A session's turn is rolled back.
func (r *Result) Abandon(ctx context.Context) error {
	if len(r.Pending) == 0 {
		return nil
	}
	_, err := inLine(ctx, r.session, func() (any, error) { return nil, r.abandon(ctx, r.run) })
	return err
}
