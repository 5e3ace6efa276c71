// Package mutants tests package stress. It plants one fault at a time in the
// source of broker or actors, and requires the right test to fail for the right
// reason. The faults reach the compiler through "go test -overlay", so no file
// changes and the product has no switch for them.
//
// Each fault needs a build, so the test is behind a tag:
//
//	go test -tags mutants -count=1 ./stress/mutants
package mutants
