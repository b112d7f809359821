package result

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"time"
)

// Version is that of a results directory, and of the JSON report.
const Version = 1

// Manifest says what a directory's trials are trials of.
type Manifest struct {
	Version   int       `json:"version"`
	ID        string    `json:"id"`
	Suite     string    `json:"suite"`
	StartedAt time.Time `json:"started_at"`
	Policy    Part      `json:"policy"`
	// Parity is set if the policy was the same as a server's when they were last compared.
	Parity *Parity `json:"parity,omitempty"`
	Agents []Part  `json:"agents"`
	Tasks  []Part  `json:"tasks"`
	// Repeats is how often each agent tries each task.
	Repeats int `json:"trials_per_task"`
}

// Part is a policy, an agent or a task, with the hash of its definition.
type Part struct {
	Name string `json:"name"`
	Hash string `json:"hash"`
}

// NewPart hashes a definition's JSON.
func NewPart(name string, definition ...any) (Part, error) {
	encoded, err := json.Marshal(definition)
	return Part{name, fmt.Sprintf("sha256:%x", sha256.Sum256(encoded))}, err
}

// Parity names a server's policy that had the same hash.
type Parity struct {
	Server    string    `json:"server"`
	Policy    string    `json:"policy"`
	Version   int64     `json:"version"`
	CheckedAt time.Time `json:"checked_at"`
}

// Planned is the number of trials.
func (m Manifest) Planned() int { return len(m.Agents) * len(m.Tasks) * m.Repeats }

// ByRound gives every agent every task once before any twice, so that a part of an evaluation is a fair sample.
func (m Manifest) ByRound() iter.Seq[ID] {
	return func(yield func(ID) bool) {
		for i := range m.Planned() {
			agents, tasks := len(m.Agents), len(m.Tasks)
			if !yield(ID{m.Agents[i%agents].Name, m.Tasks[i/agents%tasks].Name, i/agents/tasks + 1}) {
				return
			}
		}
	}
}

// conflict says why the trials of another manifest cannot be added to those of this one, if they cannot.
func (m Manifest) conflict(next Manifest) string {
	switch agents, tasks := difference("agent", m.Agents, next.Agents), difference("task", m.Tasks, next.Tasks); {
	case m.Policy.Hash != next.Policy.Hash:
		return "the policy has changed"
	case agents != "":
		return agents
	case tasks != "":
		return tasks
	case next.Repeats < m.Repeats:
		return "they have " + Plural(m.Repeats, "trial") + " of each task"
	}
	return ""
}

func difference(kind string, before, after []Part) string {
	hashes := map[string]string{}
	for _, part := range before {
		hashes[part.Name] = part.Hash
	}
	for _, part := range after {
		switch hashes[part.Name] {
		case part.Hash:
			delete(hashes, part.Name)
		case "":
			return fmt.Sprintf("%s %s is new", kind, part.Name)
		default:
			return fmt.Sprintf("%s %s has changed", kind, part.Name)
		}
	}
	if at := slices.IndexFunc(before, func(part Part) bool { return hashes[part.Name] != "" }); at >= 0 {
		return fmt.Sprintf("%s %s is left out", kind, before[at].Name)
	}
	return ""
}
