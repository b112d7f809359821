package browser

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/jpeg"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
)

const (
	maxRecordedBytes = 1024
	maxPixels        = 4096 * 4096
	shutterPatience  = 15 * time.Second
)

// A camera paces screenshots. What pages do in the background cannot use up those of the agent's own actions.
type camera struct{ foreground, background *rate.Limiter }

func newCamera() *camera {
	return &camera{rate.NewLimiter(rate.Every(15*time.Second), 32), rate.NewLimiter(rate.Every(time.Minute), 8)}
}

func overLimit(limit int, what string) *capability.Denial {
	return &capability.Denial{Code: CodeLimitExceeded, Reason: fmt.Sprintf("the browser is at its limit of %d %s", limit, what)}
}

func clip(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxRecordedBytes)], "?")
}

// explain words a denial for the agent.
func explain(denial *capability.Denial) string {
	text := fmt.Sprintf("Writ: %s (%s)", clip(denial.Reason), denial.Code)
	if denial.Needs != nil {
		text += ". To be allowed, ask for the capability " + string(encode(denial.Needs))
	}
	return text
}

// observation is under no step if there is no holder.
func (a attempt) observation(h *holder) ledger.Observation {
	seen := ledger.Observation{Kind: ledger.Use, Action: ledger.Action{
		Protocol: string(capability.Browser), Method: a.action,
		Host: clip(a.request.Host), Port: a.request.Port, Path: clip(a.request.Path.String()), Query: a.request.HasQuery,
	}}
	if h != nil {
		seen.Step, seen.Command = h.step, *h.command.Load()
	}
	if a.denial != nil {
		seen.Kind, seen.Code, seen.Reason, seen.Needs = ledger.Denial, a.denial.Code, clip(a.denial.Reason), a.denial.Needs
	}
	return seen
}

// deny records a denial with what the tab shows, and says it in the tab's console.
func (c *chromium) deny(h *holder, t *tab, a attempt, inForeground bool) {
	seen, pace := a.observation(h), c.camera.background
	// Playwright repeats an action that has failed.
	if last := h.denied.Swap(&seen.Reason); inForeground && (last == nil || *last != seen.Reason) {
		pace = c.camera.foreground
	}
	seen.Evidence = c.photograph(h.ctx, t, pace)
	_ = c.around.Record(seen) // it is refused either way
	c.tell(t, "error", explain(a.denial))
}

// permit records an attempt, and returns nil if it may go ahead.
func (c *chromium) permit(h *holder, t *tab, a attempt) *capability.Denial {
	if a.denial != nil {
		c.deny(h, t, a, true)
		return a.denial
	}
	if c.around.Record(a.observation(h)) != nil {
		return &capability.Denial{Code: "ledger_unavailable", Reason: "the action could not be recorded, so it was not taken"}
	}
	return nil
}

// tell writes to a tab's console, as clients see that.
func (c *chromium) tell(t *tab, level, text string) {
	entry := encode(object{"entry": object{"source": "security", "level": level, "text": text, "timestamp": time.Now().UnixMilli()}})
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, s := range c.sessions {
		if t != nil && s.target == t.id {
			s.client.deliver(message{Session: id, Method: "Log.entryAdded", Params: entry})
		}
	}
}

// photograph returns no evidence if that would be too soon, or take too long.
func (c *chromium) photograph(ctx context.Context, t *tab, pace *rate.Limiter) ledger.Evidence {
	if t == nil || !pace.Allow() {
		return ledger.Evidence{}
	}
	ctx, cancel := context.WithTimeout(ctx, shutterPatience)
	defer cancel()
	var shot struct{ Data []byte }
	if c.call(ctx, t.session, "Page.captureScreenshot", object{"format": "jpeg", "quality": 40}, &shot) != nil {
		return ledger.Evidence{}
	}
	return ledger.Evidence{Screenshot: shrink(shot.Data)}
}

// shrink halves a JPEG until it fits in a ledger's entry. It returns nil for anything else.
func shrink(data []byte) []byte {
	if size, err := jpeg.DecodeConfig(bytes.NewReader(data)); err != nil || size.Width*size.Height > maxPixels {
		return nil
	}
	if len(data) <= ledger.MaxScreenshot {
		return data
	}
	picture, err := jpeg.Decode(bytes.NewReader(data))
	for err == nil {
		half := image.NewRGBA(image.Rectangle{Max: picture.Bounds().Size().Div(2)})
		for y := range half.Rect.Dy() {
			for x := range half.Rect.Dx() {
				half.Set(x, y, picture.At(2*x, 2*y))
			}
		}
		var smaller bytes.Buffer
		if picture, err = half, jpeg.Encode(&smaller, half, &jpeg.Options{Quality: 40}); err == nil && smaller.Len() <= ledger.MaxScreenshot {
			return smaller.Bytes()
		}
	}
	return nil
}
