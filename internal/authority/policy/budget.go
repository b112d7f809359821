package policy

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/document"
)

// MaxSums is the most sums in one budget.
const MaxSums = 32

// Budget limits what a run spends. What is nil is unlimited, and zero is a limit.
type Budget struct {
	Steps       *int64 `json:"steps,omitempty"`
	Requests    *int64 `json:"requests,omitempty"`
	BytesOut    *int64 `json:"bytes_out,omitempty"`
	Escalations *int64 `json:"escalations,omitempty"`
	// MaxTTL is the longest that a step may ask for. Zero means left out.
	MaxTTL Duration   `json:"max_ttl,omitzero"`
	Sums   []SumLimit `json:"sums,omitempty"`
}

// SumLimit bounds the total of a number that requests carry.
type SumLimit struct {
	capability.Sum
	Max budget.Decimal `json:"max"`
}

// isOnlyName reports whether it refers to a sum of the policy's, as a run's budget may.
func (s SumLimit) isOnlyName() bool { return reflect.DeepEqual(s.Sum, capability.Sum{Name: s.Name}) }

func (b Budget) withDefaults() Budget {
	b.MaxTTL = cmp.Or(b.MaxTTL, Duration(DefaultTTL))
	return b
}

type counter struct {
	name  string
	limit *int64
}

func (b Budget) counters() []counter {
	return []counter{{"steps", b.Steps}, {"requests", b.Requests}, {"bytes_out", b.BytesOut}, {"escalations", b.Escalations}}
}

func (b Budget) sum(name string) (SumLimit, bool) {
	if i := slices.IndexFunc(b.Sums, func(sum SumLimit) bool { return sum.Name == name }); i >= 0 {
		return b.Sums[i], true
	}
	return SumLimit{}, false
}

// narrowedBy lays a run's own limits over the policy's.
func (b Budget) narrowedBy(own Budget) Budget {
	return Budget{
		Steps:       cmp.Or(own.Steps, b.Steps),
		Requests:    cmp.Or(own.Requests, b.Requests),
		BytesOut:    cmp.Or(own.BytesOut, b.BytesOut),
		Escalations: cmp.Or(own.Escalations, b.Escalations),
		MaxTTL:      cmp.Or(own.MaxTTL, b.MaxTTL),
		Sums: append(slices.DeleteFunc(slices.Clone(b.Sums), func(sum SumLimit) bool {
			_, replaced := own.sum(sum.Name)
			return replaced
		}), own.Sums...),
	}
}

func (b Budget) limits() budget.Limits {
	limits := budget.Limits{Steps: b.Steps, Requests: b.Requests, BytesOut: b.BytesOut, Escalations: b.Escalations}
	for _, sum := range b.Sums {
		put(&limits.Sums, sum.Name, sum.Max)
	}
	return limits
}

func (b Budget) metering() capability.Metering {
	metering := capability.Metering{Requests: b.Requests != nil, BytesOut: b.BytesOut != nil}
	for _, sum := range b.Sums {
		metering.Sums = append(metering.Sums, sum.Sum)
	}
	return metering
}

// put makes the map on first use, so that an empty one stays nil, as it is after JSON.
func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

func decodePolicyBudget(n *document.Node) Budget { return decodeBudget(n, decodeSum).withDefaults() }

func decodeBudget(n *document.Node, decodeSum func(*document.Node) SumLimit) Budget {
	n.OnlyFields([]string{"steps", "requests", "bytes_out", "escalations", "max_ttl", "sums"})
	b := Budget{
		Steps:       decodeLimit(n.Get("steps"), decodeWhole),
		Requests:    decodeLimit(n.Get("requests"), decodeWhole),
		BytesOut:    decodeLimit(n.Get("bytes_out"), decodeBytes),
		Escalations: decodeLimit(n.Get("escalations"), decodeWhole),
		MaxTTL:      decodeDuration(n.Get("max_ttl")),
	}
	for _, item := range n.Get("sums").Items(MaxSums) {
		sum := decodeSum(item.Required())
		if _, repeated := b.sum(sum.Name); repeated {
			item.Get("name").Failf("an earlier sum has this name")
		}
		b.Sums = append(b.Sums, sum)
	}
	return b
}

func decodeSum(n *document.Node) SumLimit {
	sum := decodeSumAsWritten(n)
	var err error
	if sum.Sum, err = sum.Canonical(); err != nil {
		blame(n, err)
	}
	return sum
}

func decodeRunSum(n *document.Node) SumLimit {
	if sum := decodeSumAsWritten(n); sum.isOnlyName() {
		return sum
	}
	return decodeSum(n)
}

func decodeSumAsWritten(n *document.Node) SumLimit {
	n.OnlyFields([]string{"name", "host", "methods", "paths", "ports", "json", "form", "query", "max"})
	return SumLimit{
		Sum: capability.Sum{
			Name:    decodeShortText(n.Get("name").Required(), document.MaxKeyBytes),
			Host:    n.Get("host").Name(),
			Methods: decodeList(n.Get("methods"), capability.MaxMethods, (*document.Node).Text),
			Paths:   decodeList(n.Get("paths"), capability.MaxPaths, (*document.Node).Text),
			Ports:   decodeList(n.Get("ports"), capability.MaxPorts, decodePort),
			JSON:    n.Get("json").Name(),
			Form:    n.Get("form").Name(),
			Query:   n.Get("query").Name(),
		},
		Max: decodeDecimal(n.Get("max").Required()),
	}
}
