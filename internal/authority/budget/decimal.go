package budget

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"sync"
)

// Decimal is a number that is not negative, in millionths, so that sums of money are exact.
type Decimal int64

const millionths = 1_000_000

// The exponent is short, so that no number is costly to expand.
var decimalText = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(0|[1-9][0-9]{0,19})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,2})?$`)
})

// ParseDecimal reads a number as JSON writes it. What is finer than a millionth is rounded up.
func ParseDecimal(text string) (Decimal, error) {
	if decimalText().MatchString(text) {
		exact, _ := new(big.Rat).SetString(text)
		whole, rest := new(big.Int).QuoRem(new(big.Int).Mul(exact.Num(), big.NewInt(millionths)), exact.Denom(), new(big.Int))
		if whole.Add(whole, big.NewInt(int64(rest.Sign()))); whole.IsInt64() {
			return Decimal(whole.Int64()), nil
		}
	}
	return 0, fmt.Errorf("%.40q is not a plain number from 0 to 9e12", text)
}

func (d Decimal) String() string {
	return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%d.%06d", d/millionths, d%millionths), "0"), ".")
}

// MarshalJSON writes a number.
func (d Decimal) MarshalJSON() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalJSON reads a number.
func (d *Decimal) UnmarshalJSON(data []byte) (err error) {
	*d, err = ParseDecimal(string(data))
	return err
}
