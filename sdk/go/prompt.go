package isolet

// Asking the service to describe tools, for a model and for a run.

import (
	"context"
	"encoding/json"
	"net/http"
)

const descriptionsKept = 256

// PromptOptions may be nil.
type PromptOptions struct {
	Image string
	// Session has the prompt say that variables and files last.
	Session bool
}

func (c *Client) describe(ctx context.Context, box *toolbox, options *PromptOptions) (*description, error) {
	body := map[string]any{"tools": box.given, "image": orNull(options.Image), "session": options.Session}
	return ask[description](ctx, c, request{method: http.MethodPost, path: "prompt"}, body)
}

// Prompt is what to tell a model that writes programs: the sandbox, its packages, and the stubs of these tools.
func (c *Client) Prompt(ctx context.Context, tools []Tool, options *PromptOptions) (string, error) {
	box, err := newToolbox(tools)
	if err != nil {
		return "", err
	}
	described, err := c.describe(ctx, box, orZero(options))
	return orZero(described).Prompt, err
}

// Stubs gives the tools as typed Python.
func (c *Client) Stubs(ctx context.Context, tools []Tool) (string, error) {
	box, err := newToolbox(tools)
	if err != nil {
		return "", err
	}
	described, err := c.describe(ctx, box, &PromptOptions{})
	return orZero(described).Stubs, err
}

type describing struct {
	done  chan struct{}
	reply *description
	err   error
}

// describeOnce makes one request for all runs that have these tools.
func (c *Client) describeOnce(box *toolbox) *describing {
	key, _ := json.Marshal(box.given)
	c.lock.Lock()
	defer c.lock.Unlock()
	if known := c.descriptions[string(key)]; known != nil {
		return known
	}
	if len(c.descriptions) >= descriptionsKept {
		clear(c.descriptions)
	}
	asking := &describing{done: make(chan struct{})}
	c.descriptions[string(key)] = asking
	go func() {
		defer close(asking.done)
		if asking.reply, asking.err = c.describe(c.lifetime, box, &PromptOptions{}); asking.err != nil {
			c.lock.Lock()
			defer c.lock.Unlock()
			delete(c.descriptions, string(key))
		}
	}()
	return asking
}

// toolbox has the service turn the functions' types into signatures.
func (c *Client) toolbox(ctx context.Context, tools []Tool) (*toolbox, error) {
	box, err := newToolbox(tools)
	if err != nil || len(tools) == 0 {
		return box, err
	}
	asking := c.describeOnce(box)
	select {
	case <-asking.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	described := asking.reply
	if asking.err != nil {
		return nil, asking.err
	}
	box.declared = described.Tools
	for i, outline := range described.Arguments[:min(len(tools), len(described.Arguments))] {
		if f := box.functions[tools[i].Name]; f != nil {
			f.parameters = outline.Parameters
		}
	}
	return box, nil
}
