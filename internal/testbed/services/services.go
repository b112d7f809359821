// Package services gives a test a place of its own in the servers that test/services starts.
package services

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// Database returns the URL of an empty PostgreSQL database, which is dropped after the test.
func Database(t testing.TB) string {
	t.Helper()
	location, name := server(t, "WRIT_TEST_POSTGRES"), freshName()
	admin := location.String()
	execute(t, admin, "CREATE DATABASE "+name)
	t.Cleanup(func() { execute(t, admin, "DROP DATABASE "+name+" WITH (FORCE)") })
	location.Path = "/" + name
	return location.String()
}

// Bucket returns the s3:// URL, with credentials, of an empty prefix.
func Bucket(t testing.TB) string {
	t.Helper()
	location := server(t, "WRIT_TEST_S3")
	location.Path = strings.TrimSuffix(location.Path, "/") + "/" + freshName()
	return location.String()
}

func server(t testing.TB, variable string) *url.URL {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		t.Skipf("%s is not set: run this under test/services", variable)
	}
	location, err := url.Parse(value)
	if err != nil {
		t.Fatalf("%s is not a URL", variable)
	}
	return location
}

func freshName() string { return "test_" + strings.ToLower(rand.Text()) }

func execute(t testing.TB, location, statement string) {
	t.Helper()
	// The test's own context has ended by the time of its cleanup.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	connection, err := pgx.Connect(ctx, location)
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close(ctx)
	if _, err := connection.Exec(ctx, statement); err != nil {
		t.Fatal(err)
	}
}
