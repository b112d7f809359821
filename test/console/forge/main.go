// Command forge writes to a running server's SQLite database what the console's tests could not get quickly, or at all, through the API.
//
//	forge DATABASE grow RUN STEPS    appends steps, each with 98 uses and denials, to the run's chain
//	forge DATABASE edit RUN SEQ      changes a year in one entry
//	forge DATABASE drop RUN SEQ      removes one entry
package main

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	_ "modernc.org/sqlite"

	"github.com/writ-sandbox/writ/internal/authority/capability"
	"github.com/writ-sandbox/writ/internal/authority/ledger"
	"github.com/writ-sandbox/writ/internal/authority/policy"
)

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: forge DATABASE grow|edit|drop RUN NUMBER")
	}
	if err := forge(os.Args[1], os.Args[2], os.Args[3], os.Args[4]); err != nil {
		log.Fatal(err)
	}
}

func forge(database, verb, run, number string) error {
	n, numberErr := strconv.Atoi(number)
	db, err := sql.Open("sqlite", "file:"+database+"?_pragma=busy_timeout(10000)&_txlock=immediate")
	if err = errors.Join(numberErr, err); err != nil {
		return err
	}
	defer db.Close()
	switch verb {
	case "edit":
		_, err = db.Exec(`UPDATE ledger SET line = REPLACE(line, '"time":"20', '"time":"19') WHERE run = $1 AND seq = $2`, run, n)
	case "drop":
		_, err = db.Exec("DELETE FROM ledger WHERE run = $1 AND seq = $2", run, n)
	default:
		// A transaction for each step lets the server renew its worker's lease meanwhile.
		for i := 1; i <= n && err == nil; i++ {
			err = appendStep(db, run, i)
		}
	}
	return err
}

func appendStep(db *sql.DB, run string, number int) error {
	entries, err := step(number)
	if err != nil {
		return err
	}
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	var tip ledger.Tip
	err = tx.QueryRow("SELECT seq, hash FROM ledger WHERE run = $1 ORDER BY seq DESC LIMIT 1", run).Scan(&tip.Seq, &tip.Hash)
	for i := 0; i < len(entries) && err == nil; i++ {
		var line []byte
		entries[i].Time = time.Now()
		if line, err = tip.Append(entries[i]); err == nil {
			_, err = tx.Exec("INSERT INTO ledger (run, seq, hash, line) VALUES ($1, $2, $3, $4)", run, tip.Seq, tip.Hash, string(line))
		}
	}
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

// step has a denial if its number ends in 00.
func step(number int) ([]ledger.Entry, error) {
	reading, allowErr := capability.ParseAllow("GET billing.internal/invoices/**")
	asked := policy.Request{Step: fmt.Sprint("batch ", number), Capabilities: []capability.Capability{reading}}
	request, err := json.Marshal(asked)
	id := fmt.Sprintf("stp%023d", number)
	entries := []ledger.Entry{{
		Kind: ledger.StepGranted, Step: id, Name: asked.Step, Request: request, Capabilities: asked.Capabilities, TTLSeconds: 60, ExpiresAt: time.Now().Add(time.Minute),
	}}
	for i := range 98 {
		action := ledger.Action{Protocol: "http", Method: "GET", Host: "billing.internal", Port: 80, Path: fmt.Sprintf("/invoices/%d", number*100+i), BytesOut: 90}
		entry := ledger.Entry{Kind: ledger.Use, Step: id, Action: action}
		if number%100 == 0 && i == 50 {
			entry.Kind, entry.Method, entry.Code = ledger.Denial, "POST", capability.CodeNotGranted
		}
		entries = append(entries, entry)
	}
	return append(entries, ledger.Entry{Kind: ledger.StepClosed, Step: id, Name: asked.Step}), errors.Join(allowErr, err)
}
