package capability

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/arguments"
	"github.com/writ-sandbox/writ/internal/authority/budget"
)

// Metering says which of the run's budgets are limited, and so must be spent from.
type Metering struct {
	Requests bool  `json:"requests,omitempty"`
	BytesOut bool  `json:"bytes_out,omitempty"`
	Sums     []Sum `json:"sums,omitempty"`
}

// Sum adds up one argument of the requests that match a pattern. As in forbid,
// what the pattern leaves out matches everything, and paths match loosely.
type Sum struct {
	Name    string   `json:"name"`
	Host    string   `json:"host,omitempty"`
	Methods []string `json:"methods,omitzero"`
	Paths   []string `json:"paths,omitzero"`
	Ports   Ports    `json:"ports,omitzero"`
	// Exactly one of these names the argument.
	JSON  string `json:"json,omitempty"`
	Form  string `json:"form,omitempty"`
	Query string `json:"query,omitempty"`
}

const maxSumNameBytes = 64

// Canonical validates a sum, and returns its one spelling. Errors are *FieldError.
func (s Sum) Canonical() (Sum, error) {
	if !isWord(s.Name, maxSumNameBytes) {
		return Sum{}, fieldErrorf("name", "%.80q is not 1 to %d ASCII letters, digits, - or _", s.Name, maxSumNameBytes)
	}
	pattern, err := s.Pattern().CanonicalForbid()
	if err != nil {
		return Sum{}, err
	}
	if countTrue(s.JSON != "", s.Form != "", s.Query != "") != 1 {
		return Sum{}, fieldErrorf(inJSON, "a sum names its amount with exactly one of json, form and query")
	}
	if err := checkArgumentName(s.argument()); err != nil {
		return Sum{}, err
	}
	s.Host, s.Methods, s.Paths, s.Ports = pattern.Host, pattern.Methods, pattern.Paths, pattern.Ports
	return s, nil
}

// Pattern returns the requests that the sum is about, as an entry of forbid would name them.
func (s Sum) Pattern() Capability {
	return Capability{Type: HTTP, Host: s.Host, Methods: s.Methods, Paths: s.Paths, Ports: s.Ports}
}

func (s Sum) argument() (place, name string) {
	switch {
	case s.JSON != "":
		return inJSON, s.JSON
	case s.Form != "":
		return inForm, s.Form
	}
	return inQuery, s.Query
}

// amountOf returns what a request that matches the pattern adds.
func (s Sum) amountOf(r *parsedRequest) (budget.Decimal, error) {
	place, name := s.argument()
	value, presence, err := r.find(place, name)
	switch {
	case presence == arguments.Doubtful:
		return 0, cmp.Or(err, errors.New("it is repeated, misspelt, or also in the query"))
	case presence == arguments.Absent && r.Body.IsEmpty() && slices.Contains([]string{"GET", "HEAD"}, r.Method):
		return 0, nil
	case presence == arguments.Absent:
		return 0, errors.New("it is missing")
	case place == inQuery && r.bodyMayMention(argumentName(place, name)):
		return 0, errors.New("it could be in the body too")
	}
	_, isPlain := arguments.ParsePlainNumber(value.Text)
	amount, err := budget.ParseDecimal(value.Text)
	if err != nil || value.Kind != arguments.Number && !isPlain {
		return 0, errors.New("it is not a plain number from 0 to 9e12")
	}
	return amount, nil
}

// amounts returns what a request adds to each sum.
func (c *Checker) amounts(r *parsedRequest) (map[string]budget.Decimal, *Denial) {
	var total budget.Amounts
	for _, e := range c.summed.restricting(r) {
		sum := c.metering.Sums[e.position]
		amount, err := sum.amountOf(r)
		if err != nil {
			place, name := sum.argument()
			return nil, &Denial{Code: CodeAmountUnclear, Reason: fmt.Sprintf("the budget %s counts %s argument %q, but %v", sum.Name, place, name, err)}
		}
		if amount > 0 {
			total = total.Plus(budget.Amounts{Sums: map[string]budget.Decimal{sum.Name: amount}})
		}
	}
	return total.Sums, nil
}
