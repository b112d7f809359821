// Package rosbridge has the parts of the rosbridge protocol, and of ROS 2's messages, that a gate speaks.
package rosbridge

import (
	"bytes"
	"encoding/json"
	"math"
	"regexp"
	"strconv"
	"time"
)

// MaxMessage bounds what is read from an agent or a controller.
const MaxMessage = 4 << 20

// The operations.
const (
	Subscribe       = "subscribe"
	Unsubscribe     = "unsubscribe"
	Publish         = "publish"
	CallService     = "call_service"
	ServiceResponse = "service_response"
	SendGoal        = "send_action_goal"
	CancelGoal      = "cancel_action_goal"
	Feedback        = "action_feedback"
	ActionResult    = "action_result"
)

// Message is any operation, with the fields that it uses.
type Message struct {
	Op           string          `json:"op"`
	ID           json.RawMessage `json:"id,omitempty"`
	Topic        string          `json:"topic,omitempty"`
	ThrottleRate float64         `json:"throttle_rate,omitempty"` // ms
	Service      string          `json:"service,omitempty"`
	Action       string          `json:"action,omitempty"`
	ActionType   string          `json:"action_type,omitempty"`
	Feedback     bool            `json:"feedback,omitempty"`
	Status       int             `json:"status,omitempty"`
	Result       *bool           `json:"result,omitempty"`
	Msg          json.RawMessage `json:"msg,omitempty"`
	Args         json.RawMessage `json:"args,omitempty"`
	Values       json.RawMessage `json:"values,omitempty"`
}

// Encode is for this package's own types, and other values that always have a JSON form.
func Encode(value any) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}

var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// Decode takes Python's NaN and Infinity for null, as JavaScript writes them.
// With an error it returns the fields that came before the fault, so that the sender can be answered.
func Decode(data []byte) (m Message, err error) {
	if err = json.Unmarshal(data, &m); err == nil {
		return m, nil
	}
	data = stringOrNonFinite.ReplaceAllFunc(data, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return []byte("null")
	})
	if err = json.Unmarshal(data, &m); err != nil {
		m = Beginning(data)
	}
	return m, err
}

// Beginning returns what a message that is cut short or malformed says before that.
func Beginning(data []byte) (m Message) {
	decoder, fields := json.NewDecoder(bytes.NewReader(data)), map[string]json.RawMessage{}
	for _, err := decoder.Token(); err == nil && len(fields) < 16; {
		var value json.RawMessage
		key, _ := decoder.Token()
		name, _ := key.(string)
		if err = decoder.Decode(&value); err == nil {
			fields[name] = value
		}
	}
	_ = json.Unmarshal(Encode(fields), &m) // a field of the wrong type is left out
	return m
}

// number is NaN for whatever is not a finite number. A float64 would take null for zero.
type number float64

func (n *number) UnmarshalJSON(text []byte) error {
	value, err := strconv.ParseFloat(string(text), 64)
	if *n = number(value); err != nil {
		*n = number(math.NaN())
	}
	return nil
}

// arranged puts values in the order of the arm's joints, given where each of those stands. It is nil if one is missing or not finite.
func arranged(values []number, order []int) []float64 {
	sorted := make([]float64, len(order))
	for joint, at := range order {
		if at < 0 || at >= len(values) || math.IsNaN(float64(values[at])) {
			return nil
		}
		sorted[joint] = float64(values[at])
	}
	return sorted
}

// Time is ROS 2's time, and its duration.
type Time struct {
	Sec     int32  `json:"sec"`
	Nanosec uint32 `json:"nanosec"`
}

// TimeOf takes a duration that is not negative.
func TimeOf(d time.Duration) Time { return Time{int32(d / time.Second), uint32(d % time.Second)} }

// Duration returns the time since its clock's zero.
func (t Time) Duration() time.Duration {
	return time.Duration(t.Sec)*time.Second + time.Duration(t.Nanosec)
}

// Seconds converts a path's time to the nearest nanosecond.
func Seconds(s float64) time.Duration { return time.Duration(math.Round(s * 1e9)) }

// Header has a message's time, on the controller's clock.
type Header struct {
	Stamp Time `json:"stamp"`
}
