// Package console serves the web console's files.
package console

import "net/http"

// Handler serves everything below /console/.
func Handler() http.Handler { return http.NotFoundHandler() }
