package policy

import (
	"math/big"
	"regexp"
	"strings"

	"github.com/writ-sandbox/writ/internal/authority/budget"
	"github.com/writ-sandbox/writ/internal/authority/document"
)

// maxQuantity is exact in a float64, so that it survives any JSON library.
const maxQuantity = 1<<53 - 1

// A comma and a leading zero are refused, because each has two readings.
var quantityText = regexp.MustCompile(`^((?:0|[1-9][0-9]{0,19})(?:\.[0-9]{1,30})?(?:[eE][+-]?[0-9]{1,2})?) ?([A-Za-z]*)$`)

var (
	noUnits   = map[string]int64{"": 1}
	byteUnits = map[string]int64{
		"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	}
)

func decodeWhole(n *document.Node) int64 {
	return decodeQuantity(n, noUnits, "a whole number from 0 to 9e15")
}

func decodeBytes(n *document.Node) int64 {
	return decodeQuantity(n, byteUnits, "a whole number of bytes up to 9e15: write 10MB, 10MiB or a number")
}

// decodeQuantity returns 0 if the node is absent.
func decodeQuantity(n *document.Node, units map[string]int64, description string) int64 {
	if !n.Given() {
		return 0
	}
	if parts := quantityText.FindStringSubmatch(n.Text()); parts != nil {
		unit, known := units[strings.ToLower(parts[2])]
		if exact, ok := new(big.Rat).SetString(parts[1]); ok && known {
			if exact.Mul(exact, big.NewRat(unit, 1)); exact.IsInt() && exact.Cmp(big.NewRat(maxQuantity, 1)) <= 0 {
				return exact.Num().Int64()
			}
		}
	}
	n.Failf("%.40q is not %s", n.Text(), description)
	return 0
}

// decodeLimit keeps a limit that was left out (nil) apart from zero.
func decodeLimit(n *document.Node, decode func(*document.Node) int64) *int64 {
	if n.IsNull() {
		n.Failf("has no value: give a limit, or leave the key out to have none")
	}
	if !n.Given() {
		return nil
	}
	return new(decode(n))
}

func decodeDecimal(n *document.Node) budget.Decimal {
	number, err := budget.ParseDecimal(n.Text())
	if err != nil {
		n.Failf("%v", err)
	}
	return number
}
