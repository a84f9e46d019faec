package isolet

// A private `isolet serve`. It stops when its stdin closes, so it cannot outlive this process.

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

type child struct {
	stdin io.Closer
	// Once ready is closed, one of address and err is set.
	ready, ended chan struct{}
	address      address
	err          error
}

func startChild(command string, args []string) (*child, error) {
	program := cmp.Or(command, os.Getenv("ISOLET_COMMAND"), "isolet")
	process := exec.Command(program, append([]string{"serve", "--child", "--listen", "127.0.0.1:0", "--idle", "inf"}, args...)...)
	c := &child{ready: make(chan struct{}), ended: make(chan struct{}), address: address{token: randomText()}}
	process.Env = append(os.Environ(), "ISOLET_TOKEN="+c.address.token)
	process.Stdout = os.Stdout
	stdin, stdinErr := process.StdinPipe()
	stderr, stderrErr := process.StderrPipe()
	if err := cmp.Or(stdinErr, stderrErr); err != nil {
		return nil, err
	}
	if err := process.Start(); err != nil {
		return nil, &Error{Code: unreachable, Message: fmt.Sprintf("cannot start %q (%v); install it, name it in ISOLET_COMMAND, or set Options.URL", program, err), cause: err}
	}
	c.stdin = stdin
	go func() {
		defer close(c.ended)
		log := bufio.NewReader(stderr)
		c.listen(program, log)
		io.Copy(os.Stderr, log)
		process.Wait()
	}()
	return c, nil
}

func (c *child) listen(program string, log *bufio.Reader) {
	defer close(c.ready)
	var before strings.Builder
	for {
		line, err := log.ReadString('\n')
		if url, ok := strings.CutPrefix(line, "isolet: listening on "); ok {
			c.address.url = strings.TrimSpace(url)
			os.Stderr.WriteString(before.String())
			return
		}
		before.WriteString(line)
		if err != nil {
			c.err = &Error{Code: unreachable, Message: fmt.Sprintf("'%s serve' did not start: %s", program, strings.TrimSpace(before.String()))}
			return
		}
	}
}

func (c *child) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

func (c *child) stop() {
	c.stdin.Close()
	<-c.ended
}
