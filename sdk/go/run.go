package isolet

// Takes a run from its first request to its end or its pause, calling its tools on the way.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
)

const (
	mostInFlight = 64
	// Bytes of answers, past which no more join one request.
	batchSize = 1 << 20
)

// A setting is all that a run needs to go on.
type setting struct {
	client         *Client
	session        *Session // or nil
	tools          *toolbox
	stdout, stderr io.Writer // or nil
}

type answer struct {
	ID    int             `json:"id"`
	Value json.RawMessage `json:"value,omitempty"`
	Error *string         `json:"error,omitempty"`

	pauses bool
}

func answerOf(id int, value json.RawMessage, err error) answer {
	if err == nil {
		return answer{ID: id, Value: value}
	}
	message := fmt.Sprint(err)
	return answer{ID: id, Error: &message, pauses: err == errPauses}
}

func answersBody(answers []answer) map[string][]answer {
	return map[string][]answer{"answers": append([]answer{}, answers...)}
}

// calls are the tool calls of one run.
type calls struct {
	tools *toolbox
	// Each that has begun and is still wanted.
	begun map[int]context.CancelFunc
	// A call counts until its function has really ended.
	inFlight int
	ended    chan answer
	ready    []answer
	paused   map[int]bool
}

func (c *calls) begin(ctx context.Context, call callReply) {
	ctx, c.begun[call.ID] = context.WithCancel(ctx)
	c.inFlight++
	go func() {
		result := answerOf(call.ID, nil, errors.New("the tool did not return"))
		defer func() { c.ended <- result }()
		value, err := c.tools.call(ctx, call)
		result = answerOf(call.ID, value, err)
	}()
}

func (c *calls) take(result answer) {
	c.inFlight--
	if _, isWanted := c.begun[result.ID]; isWanted && result.pauses {
		c.paused[result.ID] = true
	} else if isWanted {
		c.ready = append(c.ready, result)
	}
}

// keepOnly cancels the calls that are not in the list.
func (c *calls) keepOnly(pending []callReply) {
	wanted := map[int]bool{}
	for _, call := range pending {
		wanted[call.ID] = true
	}
	for id, cancel := range c.begun {
		if !wanted[id] {
			cancel()
			delete(c.begun, id)
			delete(c.paused, id)
		}
	}
	c.ready = slices.DeleteFunc(c.ready, func(a answer) bool { return !wanted[a.ID] })
}

// advance returns as many answers as are sensible to send at once, or none if all the calls are paused.
func (c *calls) advance(ctx context.Context, pending []callReply) ([]answer, error) {
	c.keepOnly(pending)
	for next := 0; ctx.Err() == nil; {
		for len(c.ended) > 0 {
			c.take(<-c.ended)
		}
		for ; c.inFlight < mostInFlight && next < len(pending); next++ {
			if c.begun[pending[next].ID] == nil {
				c.begin(ctx, pending[next])
			}
		}
		if len(c.ready) > 0 || len(c.paused) == len(pending) {
			return c.batch(), nil
		}
		select {
		case result := <-c.ended:
			c.take(result)
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// batch has a large answer go alone.
func (c *calls) batch() []answer {
	size := 0
	for i, a := range c.ready {
		if size += len(a.Value); i > 0 && size > batchSize {
			return slices.Clone(c.ready[:i])
		}
	}
	return slices.Clone(c.ready)
}

// A driver goes through the requests of one call of Run or Resume.
type driver struct {
	setting
	cancel   context.CancelFunc
	writeErr error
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

func (d *driver) post(ctx context.Context, path string, body any) (*reply, error) {
	req := request{method: http.MethodPost, path: path}
	if d.stdout != nil || d.stderr != nil {
		req.onOutput = d.write
	}
	return ask[reply](ctx, d.client, req, body)
}

// answer fails the calls if their answers are more than the service takes.
func (d *driver) answer(ctx context.Context, run string, batch []answer) (*reply, error) {
	next, err := d.post(ctx, "runs/"+run+"/answers", answersBody(batch))
	if refused := (*Error)(nil); !errors.As(err, &refused) || refused.Status != http.StatusRequestEntityTooLarge {
		return next, err
	}
	for i := range batch {
		batch[i] = answerOf(batch[i].ID, nil, err)
	}
	return d.post(ctx, "runs/"+run+"/answers", answersBody(batch))
}

// drive abandons the run if it fails after its first reply, since the caller has no hold of that.
func (s setting) drive(ctx context.Context, path string, body any) (*Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	d := driver{setting: s, cancel: cancel}
	c := calls{tools: s.tools, begun: map[int]context.CancelFunc{}, ended: make(chan answer, mostInFlight), paused: map[int]bool{}}
	var sum tally
	var waiting string
	latest, err := d.post(ctx, path, body)
	for err == nil {
		sum.add(latest)
		var batch []answer
		if waiting = ""; len(latest.Pending) > 0 {
			waiting = latest.Run
			batch, err = c.advance(ctx, latest.Pending)
		} else if latest.Error != nil && latest.Error.Kind == "cancelled" {
			err = ctx.Err()
		}
		if err = cmp.Or(d.writeErr, err); err == nil && len(batch) == 0 {
			return sum.result(s, latest)
		} else if err == nil {
			latest, err = d.answer(ctx, waiting, batch)
		}
	}
	if cancel(); waiting != "" {
		ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), grace)
		defer stop()
		s.client.delete(ctx, "runs/"+waiting)
	}
	return nil, cmp.Or(d.writeErr, err)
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
	if len(given) < len(answers) {
		return nil, errors.New("isolet: an answer has an ID that no pending call has")
	}
	return r.session.turn(ctx, func() (*Result, error) { return r.drive(ctx, "runs/"+r.run+"/answers", answersBody(given)) })
}

// Dump saves a paused run for Client.Resume. It goes on waiting here too, until you abandon it.
func (r *Result) Dump(ctx context.Context) ([]byte, error) {
	if len(r.Pending) == 0 {
		return nil, errNotPaused
	}
	return r.client.send(ctx, request{method: http.MethodGet, path: "runs/" + r.run + "/export"})
}

// Abandon gives up a paused run, and does nothing to any other. A session's turn is rolled back.
func (r *Result) Abandon(ctx context.Context) error {
	if len(r.Pending) == 0 {
		return nil
	}
	_, err := r.session.turn(ctx, func() (*Result, error) { return nil, r.client.delete(ctx, "runs/"+r.run) })
	return err
}
