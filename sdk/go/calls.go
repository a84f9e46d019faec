package isolet

// The tool calls of one run: starting them, cancelling them, and gathering their answers.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

const (
	mostInFlight = 64
	// Bytes of answers, past which no more join one request.
	batchSize = 1 << 20
)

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

func answersBody(answers []answer, seen int) map[string]any {
	return map[string]any{"answers": append([]answer{}, answers...), "seen": seen}
}

type calls struct {
	tools   *toolbox
	session *Session // or nil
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
		wait, stop := context.WithCancel(ctx)
		defer stop()
		value, err := c.tools.call(context.WithValue(ctx, waitKey{c.session}, wait), call)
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
