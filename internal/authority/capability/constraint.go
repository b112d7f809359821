package capability

import (
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/arguments"
)

// A constraint is a Matcher, prepared. One that does not parse accepts nothing.
type constraint struct {
	Matcher
	name     string
	steps    arguments.Name
	values   []*arguments.Value
	min, max *big.Rat
}

func (m Matcher) prepare() constraint {
	c := constraint{Matcher: m}
	for _, text := range m.In {
		if value, err := arguments.ParseJSON([]byte(text)); err == nil {
			c.values = append(c.values, value)
		}
	}
	c.min, _ = arguments.ParseNumber(string(m.Min))
	c.max, _ = arguments.ParseNumber(string(m.Max))
	return c
}

func (c constraint) isRange() bool { return c.min != nil || c.max != nil }

func (c constraint) spans(number *big.Rat) bool {
	return (c.min == nil || c.min.Cmp(number) <= 0) && (c.max == nil || number.Cmp(c.max) <= 0)
}

// accepts compares by type and value in JSON, and elsewhere by text.
func (c constraint) accepts(place string, v *arguments.Value) bool {
	if c.Any {
		return true
	}
	if c.isRange() {
		parse := arguments.ParsePlainNumber
		if v.Kind == arguments.Number {
			parse = arguments.ParseNumber
		}
		number, ok := parse(v.Text)
		return ok && (place != inJSON || v.Kind == arguments.Number) && c.spans(number)
	}
	text := v.Text
	if place == inJSON && v.Kind == arguments.Number {
		text, _ = arguments.CanonicalNumber(text)
	}
	return slices.ContainsFunc(c.values, func(listed *arguments.Value) bool {
		return listed.Text == text && (place != inJSON || listed.Kind == v.Kind)
	})
}

// contains reports whether c accepts all that inner does.
func (c constraint) contains(place string, inner constraint) bool {
	switch {
	case c.Any || inner.Any:
		return c.Any
	case inner.isRange():
		return c.isRange() && (c.min == nil || inner.min != nil && c.spans(inner.min)) && (c.max == nil || inner.max != nil && c.spans(inner.max))
	}
	return all(inner.values, func(v *arguments.Value) bool { return c.accepts(place, v) })
}

// excludes reports whether no value is accepted by both, however a server reads it.
func (c constraint) excludes(other constraint) bool {
	switch {
	case c.Any || other.Any:
		return false
	case !c.isRange():
		return all(c.values, func(v *arguments.Value) bool { return !other.mayAccept(v) })
	case !other.isRange():
		return other.excludes(c)
	}
	isBelow := func(a, b constraint) bool { return a.max != nil && b.min != nil && rounded(a.max) < rounded(b.min) }
	return isBelow(c, other) || isBelow(other, c)
}

// constraints are the matchers for one place, by name. Nil leaves the place unconstrained.
type constraints struct {
	place string
	list  []constraint
	names []string
}

var noQuery = &constraints{place: inQuery}

func prepareMatchers(place string, matchers map[string]Matcher) *constraints {
	if matchers == nil {
		return nil
	}
	set := &constraints{place: place, names: slices.Sorted(maps.Keys(matchers))}
	for _, name := range set.names {
		c := matchers[name].prepare()
		c.name, c.steps = name, argumentName(place, name)
		set.list = append(set.list, c)
	}
	return set
}

func argumentName(place, name string) arguments.Name {
	if place != inJSON {
		return arguments.NestedName(name)
	}
	steps, _ := arguments.ParsePointer(name)
	return steps
}

func (s *constraints) named(name string) (constraint, bool) {
	if i, found := slices.BinarySearch(s.names, name); found {
		return s.list[i], true
	}
	return constraint{}, false
}

// contains reports whether s admits all that inner does.
func (s *constraints) contains(inner *constraints, work *meter) bool {
	if s == nil || inner == nil || s.place != inner.place {
		return s == nil
	}
	isNamed := func(name string) bool {
		return slices.ContainsFunc(s.list, func(c constraint) bool {
			return c.name == name || c.Any && s.place == inJSON && strings.HasPrefix(name, c.name+"/")
		})
	}
	return work.spend(len(s.list)*len(inner.list)) && all(inner.names, isNamed) &&
		all(s.list, func(c constraint) bool { return c.Any || inner.requires(c, work) })
}

// requires reports whether every request that s admits has an argument that c accepts.
func (s *constraints) requires(c constraint, work *meter) bool {
	own, found := s.named(c.name)
	return found && !own.Any && work.spend((stateCost+len(c.values))*(1+len(own.values))) && c.contains(s.place, own)
}

// An ambiguity is a refusal of how a request is written, rather than of what it says.
type ambiguity struct{ error }

func isAmbiguity(err error) bool { return errors.As(err, new(ambiguity)) }

// admit returns nil if the request's arguments are these and no others. Its
// errors name only what the policy does, since they are recorded.
func (s *constraints) admit(r *parsedRequest) error {
	switch {
	case s == nil:
		return nil
	case s.place == inJSON:
		return s.admitJSON(r)
	case s.place == inQuery && len(s.list) == 0 && r.HasQuery:
		return errors.New("the capability takes no query string")
	}
	pairs, err := r.pairs(s.place)
	if err != nil {
		return ambiguity{err}
	}
	values := map[string]*arguments.Value{}
	for _, pair := range pairs {
		c, found := s.named(pair.Name)
		if !found {
			return s.errUnnamed()
		}
		if !c.Any && values[c.name] != nil {
			return ambiguity{fmt.Errorf("%s argument %q is repeated", s.place, c.name)}
		}
		values[c.name] = &arguments.Value{Kind: arguments.String, Text: pair.Value}
	}
	return s.admitValues(func(c constraint) *arguments.Value { return values[c.name] })
}

func (s *constraints) admitJSON(r *parsedRequest) error {
	document, err := r.json()
	if err != nil {
		return ambiguity{err}
	}
	if !document.IsWithin(s.names) {
		return s.errUnnamed()
	}
	return s.admitValues(func(c constraint) *arguments.Value { return document.At(c.steps) })
}

func (s *constraints) admitValues(valueOf func(constraint) *arguments.Value) error {
	for _, c := range s.list {
		if v := valueOf(c); !c.Any && (v == nil || !c.accepts(s.place, v)) {
			return fmt.Errorf("%s argument %q must be present and match %s", s.place, c.name, c.Matcher)
		}
	}
	return nil
}

func (s *constraints) errUnnamed() error {
	return fmt.Errorf("the capability takes no %s argument but %q", s.place, s.names)
}
