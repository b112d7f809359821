package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"sync"

	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/control/commands"
	"github.com/writ-sandbox/writ/internal/control/fault"
	"github.com/writ-sandbox/writ/internal/control/store"
	"github.com/writ-sandbox/writ/internal/wire/pb"
)

type cellBody struct {
	question
	Code string            `json:"code"`
	Env  map[string]string `json:"env_vars"`
}

// cell is one call of /execute. Its step has the kernel only while the cell has its turn there.
type cell struct {
	exchange
	door     *door
	visit    visit
	response http.ResponseWriter
	body     cellBody
	stepID   string
	request  *policy.Request

	streaming, hadTurn bool

	mu sync.Mutex
	// giveBack takes the kernel from the step. over is set once no step may have it any more.
	giveBack func() error
	over     bool
}

func (d *door) execute(w http.ResponseWriter, r *http.Request) {
	c := &cell{door: d, visit: visitOf(r.Context()), response: w}
	err := c.read(r)
	if err == nil {
		err = c.run(r.Context())
	}
	switch {
	case err == nil:
	case !c.streaming:
		d.refuse(w, r, err)
	case hasStopped(err) || c.midLine || r.Context().Err() != nil:
		// On a broken stream the SDKs ask whether the sandbox still runs.
		panic(http.ErrAbortHandler)
	default:
		p, _ := d.explain(err)
		_ = json.NewEncoder(w).Encode(map[string]string{"type": "error", "name": "WritError", "value": p.Message, "traceback": ""}) // the caller may have gone
	}
}

func (c *cell) read(r *http.Request) (err error) {
	if c.body, err = decode[cellBody](call{request: r, response: c.response}); err != nil {
		return err
	}
	c.body.Call = "execute"
	switch c.stepID, c.request, err = takeStep(c.body.Env); {
	case err != nil:
		return err
	case c.body.Context != "" && c.body.Language != "":
		return fault.New(fault.Invalid, "name a context or a language, not both")
	case c.request != nil && c.request.Adopt != 0:
		return fault.New(fault.Invalid, "%s: a cell adopts its own kernel, so leave out adopt", StepVariable)
	case c.request != nil && !c.request.IsNetworkOnly():
		return fault.New(fault.Invalid, "%s: a cell's kernel keeps standing's files, so its step cannot have fs, root or port; run a command for those", StepVariable)
	}
	return commands.CheckEnv(c.body.Env)
}

// run takes the kernel back before it ends the relay, since that end gives the next cell its turn.
func (c *cell) run(caller context.Context) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(caller))
	defer cancel()
	defer context.AfterFunc(caller, func() {
		_ = c.release() // the step still ends at its deadline, and no other cell runs until then
		cancel()
	})()
	orRelease := func(err error) error {
		if err != nil {
			_ = c.release() // likewise
		}
		return err
	}
	c.onNotice = func(n notice) error { return orRelease(c.heed(ctx, n)) }
	c.onOutput = func(part []byte) error { return orRelease(c.pass(part)) }
	err := c.door.converse(ctx, c.visit, c.body.question, &c.exchange)
	return cmp.Or(err, c.release())
}

func (c *cell) pass(part []byte) error {
	if !c.streaming {
		c.streaming = true
		c.response.Header().Set("Content-Type", "application/x-ndjson")
	}
	_, err := c.response.Write(part)
	return cmp.Or(err, http.NewResponseController(c.response).Flush())
}

func (c *cell) heed(ctx context.Context, n notice) error {
	d, v := c.door, c.visit
	switch {
	case n.Kind == "queued" && c.stepID == "" && c.request == nil:
		// The SDKs count a cell's timeout from here. One with a step waits, so that a refusal has its status.
		return c.pass(nil)
	case n.Kind == "turn" && !c.hadTurn:
		c.hadTurn = true
		line, err := json.Marshal(c.body)
		if err = cmp.Or(err, c.adopt(ctx, int(n.PID), n.Adopted)); err != nil {
			return err
		}
		return cmp.Or(d.write(ctx, v, c.command, input{Stdin: append(line, '\n')}), c.pass(nil))
	case n.Kind == "done":
		if err := c.release(); err != nil {
			return err
		}
		return d.Commands.Input(ctx, v.caller, v.sandbox.ID(), &pb.InputRequest{Command: c.command, Close: true})
	}
	return nil
}

// adopt gives the kernel to the cell's step, if it has one.
func (c *cell) adopt(ctx context.Context, pid int, taken bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	steps, caller, sandbox := c.door.Steps, c.visit.caller, c.visit.sandbox.ID()
	lasting := context.WithoutCancel(ctx)
	switch {
	case c.over:
		return context.Canceled
	case pid <= 1:
		return fault.New(fault.Invalid, "the sandbox's code interpreter named no kernel")
	case c.stepID != "":
		step, err := steps.Find(ctx, caller, c.stepID, 0)
		if err == nil && step.Request.Adopt == pid {
			_, err = steps.Enter(ctx, caller, sandbox, step.ID)
			return err
		}
		if err != nil {
			return err
		}
	}
	switch {
	case taken:
		return fault.New(fault.Conflict, "another step has adopted the kernel; name it in %s, or close it", StepVariable)
	case c.stepID != "":
		err := steps.Adopt(ctx, caller, sandbox, c.stepID, pid)
		if err == nil {
			c.giveBack = func() error { return steps.GiveBack(lasting, caller, c.stepID) }
		}
		return err
	case c.request == nil:
		return nil
	case c.request.Escalate == nil:
		// One that waits for approval must not take the kernel then, from whichever cell is running.
		c.request.Adopt = pid
	}
	step, err := steps.Open(ctx, caller, sandbox, *c.request)
	if err != nil {
		return err
	}
	if step.State == store.StepPending {
		return errPending(step)
	}
	c.giveBack = func() error {
		_, err := steps.Close(lasting, caller, step.ID)
		return err
	}
	if c.request.Adopt == 0 {
		return steps.Adopt(ctx, caller, sandbox, step.ID, pid)
	}
	return nil
}

func (c *cell) release() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	giveBack := c.giveBack
	if c.giveBack, c.over = nil, true; giveBack == nil {
		return nil
	}
	return giveBack()
}
