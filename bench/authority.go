//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"time"

	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
	"github.com/writ-sandbox/writ/internal/authority/signing"
)

func (b *bench) decision() error {
	many, manyErr := decideAmong(1000)
	few, fewErr := decideAmong(10)
	if err := errors.Join(manyErr, fewErr); err != nil {
		return err
	}
	times, err := takeTurns(100*b.rounds, many, few)
	if err == nil {
		b.table.compare("A decision against 1,000 rules", times[0], "one against 10", times[1], 10)
	}
	return err
}

// decideAmong asks for the last of the rules. Half are on hosts of their own and half on one, and all have a condition.
func decideAmong(rules int) (operation, error) {
	document, capability := strings.Builder{}, ""
	document.WriteString("scope:\n")
	for i := range rules {
		capability = fmt.Sprintf(`type: http, host: h%d.test, methods: [GET], paths: ["/p%d/**"]`, i*(1-i%2), i)
		fmt.Fprintf(&document, "- {%s, when: '!(\"l%d\" in run.labels)'}\n", capability, i)
	}
	parsed, policyErr := policy.Parse([]byte(document.String()))
	request, requestErr := policy.ParseRequest(fmt.Appendf(nil, "{step: s, capabilities: [{%s}]}", capability))
	terms, termsErr := parsed.Narrow(policy.RunRequest{})
	engine, engineErr := terms.Compile()
	return timed(func() error {
		_, err := engine.Decide(request, policy.State{})
		return err
	}), errors.Join(policyErr, requestErr, termsErr, engineErr)
}

func (b *bench) verification() error {
	small, smallErr := heapWhileVerifying(10_000)
	large, largeErr := heapWhileVerifying(1_000_000)
	megabytes := func(bytes uint64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }
	b.table.ratio("Peak live heap to verify 1,000,000 entries", megabytes(large), "10,000 entries", megabytes(small), float64(large)/float64(small), 1.5)
	return errors.Join(smallErr, largeErr)
}

func heapWhileVerifying(entries int) (peak uint64, err error) {
	key := signing.KeyFromSeed([32]byte{})
	export, writer := io.Pipe()
	go func() {
		var tip ledger.Tip
		for i := range entries {
			line, _ := tip.Append(ledger.Entry{Kind: ledger.Use, Time: time.Now(), Action: ledger.Action{Method: "GET", Host: "a.test", Path: "/a"}})
			_, _ = writer.Write(append(line, '\n')) // a failure shows at the other end
			if i%(entries/10) == 0 {
				var memory runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&memory)
				peak = max(peak, memory.HeapAlloc)
			}
		}
		head, err := ledger.SignHead(key, "run", tip, time.Now())
		_, _ = writer.Write(head)
		writer.CloseWithError(err)
	}()
	_, err = ledger.Verify(export, signing.KeySet{key.ID: key.Public()})
	return peak, err
}
