// Package condition compiles and evaluates the CEL of a policy's `when`.
package condition

import (
	"errors"
	"fmt"
	"sync"

	"cel.dev/cel-go/cel"
)

// Limits on one condition.
const (
	MaxBytes = 1024
	MaxCost  = 10_000 // in CEL's units, of about one comparison each

	maxNesting      = 32
	maxRegexProgram = 1000
)

// Run is all that a condition sees.
type Run struct {
	Labels   []string
	Metadata map[string]string
}

// Condition is a compiled boolean expression. It is safe for concurrent use.
type Condition struct{ program cel.Program }

// environment is built on first use, so that programs start fast.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("run.labels", cel.ListType(cel.StringType)),
		cel.Variable("run.metadata", cel.MapType(cel.StringType, cel.StringType)),
		cel.ParserRecursionLimit(maxNesting),
		cel.RegexProgramSizeLimit(maxRegexProgram),
		cel.ExtendedValidations(),
	)
})

// Compile checks an expression. Its errors are one line long.
func Compile(source string) (*Condition, error) {
	if len(source) > MaxBytes {
		return nil, fmt.Errorf("is longer than %d bytes", MaxBytes)
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(source)
	if faults := issues.Errors(); len(faults) > 0 {
		return nil, fmt.Errorf("is not valid CEL over run.labels and run.metadata: column %d: %.200q",
			max(faults[0].Location.Column(), 0)+1, faults[0].Message)
	}
	if !checked.OutputType().IsExactType(cel.BoolType) {
		return nil, fmt.Errorf("must be true or false, but is of type %s", checked.OutputType())
	}
	program, err := env.Program(checked, cel.CostLimit(MaxCost))
	if err != nil {
		return nil, fmt.Errorf("is not valid CEL: %.200q", err.Error())
	}
	return &Condition{program}, nil
}

// Holds evaluates the condition. A missing metadata key or too high a cost is an
// error, and the caller must then take whichever answer grants less.
func (c *Condition) Holds(run Run) (bool, error) {
	value, _, err := c.program.Eval(map[string]any{"run.labels": run.Labels, "run.metadata": run.Metadata})
	if err != nil {
		return false, err
	}
	holds, isBool := value.Value().(bool)
	if !isBool {
		return false, errors.New("the result is neither true nor false")
	}
	return holds, nil
}
