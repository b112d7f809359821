package budget_test

import (
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/writ-sandbox/writ/internal/authority/budget"
)

type sums = map[string]budget.Decimal

func TestSpendIsWholeOrNothing(t *testing.T) {
	two := new(int64(2))
	limits := budget.Limits{Steps: two, Requests: two, BytesOut: two, Escalations: two, Sums: sums{"refunded": 2}}
	one := budget.Amounts{Steps: 1, Requests: 1, BytesOut: 1, Escalations: 1, Sums: sums{"refunded": 1}}
	for name, extra := range map[string]budget.Amounts{
		"steps": {Steps: 1}, "requests": {Requests: 1}, "bytes_out": {BytesOut: math.MaxInt64}, "escalations": {Escalations: 1}, "refunded": {Sums: sums{"refunded": 1}},
	} {
		spent, err := limits.Spend(one, one.Plus(extra))
		if exhausted, ok := errors.AsType[*budget.Exhausted](err); !ok || !strings.Contains(exhausted.Reason, name) || !reflect.DeepEqual(spent, one) {
			t.Errorf("%s: got %+v, %v", name, spent, err)
		}
	}
	if spent, err := limits.Spend(one, one); err != nil || spent.Requests != 2 || spent.Sums["refunded"] != 2 || one.Sums["refunded"] != 1 {
		t.Errorf("an exact fit: got %+v, %v", spent, err)
	}
}

func TestTotalsNeitherFallNorWrap(t *testing.T) {
	spent, err := budget.Limits{}.Spend(budget.Amounts{Steps: 5, BytesOut: 5}, budget.Amounts{Steps: -3, BytesOut: math.MaxInt64})
	if err != nil || spent.Steps != 5 || spent.BytesOut != math.MaxInt64 {
		t.Errorf("got %+v, %v", spent, err)
	}
}

func TestRaised(t *testing.T) {
	one := new(int64(1))
	limits := budget.Limits{Requests: one, Escalations: one, Sums: sums{"a": 1}}
	got := limits.Raised(budget.Amounts{Steps: 2, Requests: 2, Escalations: 2, Sums: sums{"a": 2, "b": 2}})
	if want := (budget.Limits{Requests: new(int64(3)), Escalations: new(int64(1)), Sums: sums{"a": 3}}); !reflect.DeepEqual(got, want) || *one != 1 || limits.Sums["a"] != 1 {
		t.Errorf("got %+v from %+v", got, limits)
	}
}

func TestIsZero(t *testing.T) {
	for _, a := range []budget.Amounts{{Steps: 1}, {Requests: 1}, {BytesOut: 1}, {Escalations: 1}, {Sums: sums{"a": 1}}} {
		if a.IsZero() {
			t.Errorf("%+v is zero", a)
		}
	}
	if !(budget.Amounts{Sums: sums{"a": 0}}).IsZero() {
		t.Error("a sum of nothing is not zero")
	}
}

func TestParseDecimal(t *testing.T) {
	for text, want := range map[string]string{"0": "0", "100": "100", "1.50": "1.5", "1e2": "100", "1e-99": "0.000001", "0.1000001": "0.100001"} {
		if got, err := budget.ParseDecimal(text); err != nil || got.String() != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "-1", "+1", "01", ".5", "1.", "0x10", "1/2", "NaN", "1 ", "1\n", "1e13", "1e999999999"} {
		if got, err := budget.ParseDecimal(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestDecimalSurvivesJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		want, got := budget.Decimal(random.Int64()>>random.IntN(63)), budget.Decimal(0)
		data, _ := json.Marshal(want)
		if err := json.Unmarshal(data, &got); err != nil || got != want {
			t.Fatalf("%d became %s, then %d, %v", want, data, got, err)
		}
	}
}
