// Package teststore lets this repository's suites run servertest's servers on a database.
package teststore

import "testing"

// URL gives each server a new database in place of memory, if a suite has set it before its tests start.
var URL func(testing.TB) string
